"""Names that are valid in C and C++, made from whatever users and model files call things."""

import re
import unicodedata
from collections.abc import Sequence

from barejax.errors import CompileError

QPU_CALL_PREFIX = "barejax_qpu_call_"  # of the functions through which a program reaches its QPU
FAILURE_SYMBOL = "barejax_fail_if"  # a call of (condition, code) that becomes a test, not a call
MAX_NAME_LENGTH = 63  # what C guarantees to tell apart

_KEYWORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await co_return co_yield compl
    concept const const_cast consteval constexpr constinit continue decltype default delete do double dynamic_cast else
    enum explicit export extern false float for friend goto if inline int long mutable namespace new noexcept not
    not_eq nullptr operator or or_eq private protected public register reinterpret_cast requires restrict return short
    signed sizeof static static_assert static_cast struct switch template this thread_local throw true try typedef
    typeid typename typeof typeof_unqual union unsigned using virtual void volatile wchar_t while xor xor_eq
"""
# Object-like macros of the C library, the compilers and Arduino, which a header included earlier may have defined.
_MACROS = """
    I NULL EOF NAN INFINITY BUFSIZ EDOM ERANGE complex imaginary noreturn errno stdin stdout stderr linux unix i386
    PI HALF_PI TWO_PI EULER HIGH LOW INPUT OUTPUT DEC HEX OCT BIN DEFAULT CHANGE RISING FALLING SERIAL DISPLAY B0 B1
"""
_USED_BY_GENERATED_CODE = "workspace qpu memcpy memmove memset"
_RESERVED = frozenset(f"{_KEYWORDS} {_MACROS} {_USED_BY_GENERATED_CODE}".split())
_RESERVED_PATTERN = re.compile(r"(u?int\w*|char\d+|size|ptrdiff)_t|(U?INT\w*|SIZE|FLT|DBL|RAND)_(MIN|MAX)|BAREJAX_\w*")

# NAME.h would hide these from every file that is compiled with the output folder on its include path.
_STANDARD_HEADERS = frozenset(
    """
    alloca assert complex ctype endian errno features fenv float inttypes limits locale math picolibc setjmp signal
    stdalign stdarg stdatomic stdbool stddef stdint stdio stdlib string strings threads time unistd wchar
    """.split()  # noqa: SIM905
)

_STANDARD_TYPES = frozenset(
    """
    caddr clock clockid daddr dev div double error fpos fsid gid id ino key ldiv mode nlink off pid pthread register
    sem sigset speed ssize stack timer uid useconds wint
    """.split()  # noqa: SIM905
)


def _identifier(text: str, fallback: str) -> str:
    """Accents are dropped, other letters are spelt out (θ is theta), and the rest becomes underscores."""
    pieces = []
    for character in unicodedata.normalize("NFKD", text):
        if character.isascii():
            pieces.append(character)
        elif unicodedata.name(character, "").startswith("GREEK"):
            pieces.append(unicodedata.name(character).split()[-1].lower())
        elif not unicodedata.combining(character):
            pieces.append("_")
    name = "_".join(re.findall("[A-Za-z0-9]+", "".join(pieces)))
    if name[:1].isdigit():
        name = f"{fallback}_{name}"
    return name[: MAX_NAME_LENGTH - 8].rstrip("_") or fallback


def c_names(wanted: Sequence[str]) -> list[str]:
    """Return a distinct parameter name for each of `wanted`. One that is already valid is kept."""
    cleaned = [_identifier(text, "arg") for text in wanted]
    cleaned = [f"arg_{name}" if name in _RESERVED or _RESERVED_PATTERN.fullmatch(name) else name for name in cleaned]
    return _distinct(wanted, cleaned)


def member_names(wanted: Sequence[str]) -> list[str]:
    """The same for a struct's or a class's members, which may start with an underscore as Python's private ones do."""
    cleaned = [text if re.fullmatch("_?[a-z][A-Za-z0-9_]*", text) else _identifier(text, "item") for text in wanted]
    cleaned = [f"{name}_" if name in _RESERVED or _RESERVED_PATTERN.fullmatch(name) else name for name in cleaned]
    return _distinct(wanted, cleaned)


def method_word(method: str) -> str:
    """What follows NAME_ in a method's C name. `__call__` gives "call"."""
    return _identifier(method, "method")


def struct_name(program: str) -> str:
    """NAME_t, unless the C library has taken that, as it has pid_t."""
    is_taken = program in _STANDARD_TYPES or _RESERVED_PATTERN.fullmatch(f"{program}_t")
    return f"{program}_state_t" if is_taken else f"{program}_t"


def _distinct(wanted: Sequence[str], cleaned: Sequence[str]) -> list[str]:
    chosen: dict[int, str] = {}
    taken: set[str] = set()
    for index in sorted(range(len(wanted)), key=lambda i: cleaned[i] != wanted[i]):
        name, copy = cleaned[index], 1
        while name in taken or (copy > 1 and name in cleaned):
            copy += 1
            name = f"{cleaned[index]}_{copy}"
        chosen[index] = name
        taken.add(name)
    return [chosen[index] for index in range(len(wanted))]


def _objection(name: str) -> str | None:
    if not re.fullmatch("[A-Za-z][A-Za-z0-9_]*", name):
        return "it starts C names, so it must be an ASCII letter followed by letters, digits and underscores"
    if len(name) > MAX_NAME_LENGTH:
        return f"it is longer than {MAX_NAME_LENGTH} characters"
    if name.lower() in _STANDARD_HEADERS:
        return f"{name}.h would hide the C library's header"
    if name.lower().split("_")[0] == "barejax":
        return "the prefix belongs to the runtime"
    return None


def default_program_name(text: str) -> str:
    """A valid program name that resembles `text`, the name of a function or of a file."""
    name = _identifier(text, "program")
    return f"program_{name}" if _objection(name) else name


def check_program_name(name: object) -> None:
    """Raise CompileError unless `name` can start the program's file names, symbols and macros."""
    if not isinstance(name, str):
        raise CompileError(f"name must be a string, not {type(name).__name__}")
    if objection := _objection(name):
        raise CompileError(f"{name!r} cannot name a program: {objection}\n  try: {default_program_name(name)}")
