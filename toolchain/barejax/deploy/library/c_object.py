"""The parts of an object's header: its struct, and a class around it for C++."""

from collections.abc import Iterator

from barejax.deploy.library.c_parameters import (
    ENCODINGS,
    argument_names,
    c_type,
    comment_text,
    parameters_of,
    prototype,
)
from barejax.support.names import member_names, method_word, struct_name
from barejax.support.signature import Signature
from barejax.support.structs import Member, struct_of


def _member_lines(members: tuple[Member, ...]) -> Iterator[str]:
    for member in members:
        declarator = member.name + "".join(f"[{extent}]" for extent in member.extents)
        if leaf := member.leaf:
            notes = ["parameter" * leaf.is_parameter, ENCODINGS.get(leaf.dtype.name, ""), comment_text(leaf.meaning)]
            comment = f" /* {'; '.join(filter(None, notes))} */" if any(notes) else ""
            yield f"    {c_type(leaf.dtype)} {declarator};{comment}"
        else:
            yield "    struct {"
            yield from (f"    {line}" for line in _member_lines(member.members))
            yield f"    }} {declarator};"


def struct_definition(signature: Signature) -> str:
    lines = list(_member_lines(struct_of(signature.states).root.members)) or ["    uint8_t unused;"]
    comment = "/* The object's state, and its parameters. Read or write any of it between calls. */"
    return "\n".join([comment, "typedef struct {", *lines, f"}} {struct_name(signature.name)};"])


def class_name(signature: Signature) -> str:
    """It is in the namespace barejax."""
    return member_names(["".join(word[:1].upper() + word[1:] for word in signature.name.split("_"))])[0]


def _method(entry: Signature, name: str) -> str:
    """Scalars go by value, and the object brings the workspace."""
    parameters = dict(zip(argument_names(entry), parameters_of(entry)))
    arguments = {name: name for name in parameters} | {"self": "this", "workspace": "&workspace"}
    for leaf in entry.arguments:
        if not leaf.shape and leaf.dtype.kind != "c":
            parameters[leaf.name], arguments[leaf.name] = f"{c_type(leaf.dtype)} {leaf.name}", f"&{leaf.name}"
    del parameters["self"], parameters["workspace"]
    heading = prototype(f"int32_t {name}", list(parameters.values())).replace("\n", "\n    ").replace("(void)", "()")
    return f"    {heading} {{\n        return ::{entry.symbol}({', '.join(arguments.values())});\n    }}\n"


def class_definition(signature: Signature) -> str:
    name, entries = class_name(signature), signature.entries
    taken = [name, *(member.name for member in struct_of(signature.states).root.members)]
    methods = member_names([*taken, *(method_word(entry.method or "") for entry in entries)])[len(taken) :]
    return f"""\
#ifdef __cplusplus
namespace barejax {{
/* Starts with the compiled values, and has a workspace of its own. The fields are those of the struct. */
class {name} : public ::{struct_name(signature.name)} {{
public:
    {name}() {{ ::{signature.name}_init(this); }}
{"".join(map(_method, entries, methods))}
private:
    ::{signature.name}_workspace_t workspace;
}};
}}
#endif

"""
