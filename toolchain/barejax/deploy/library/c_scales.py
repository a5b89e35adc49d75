"""For the header of a fixed-point program: functions that convert each port from and to float."""

import textwrap
from collections.abc import Mapping

from barejax.support.signature import Leaf

_CONVERTERS = """\
/* {length} real {values} to {name}, rounded. Returns how many were NaN or did not fit, and so saturated. */
static inline int32_t {function}_from_float({type} *fixed, const float *real) {{
{scales}
    int32_t i, saturated = 0;
    for (i = 0; i < {length}; i++) {{
        const float steps = real[i] / {scale};
        if (steps >= {low}.0f && steps < {limit}f) {{
            const int32_t whole = (int32_t)steps;
            const float rest = steps - (float)whole;
            fixed[i] = ({type})(whole + (rest >= 0.5f) - (rest < -0.5f));
        }} else {{
            fixed[i] = ({type})(steps > 0.0f ? {high} : steps < 0.0f ? -{high} - 1 : 0);
            saturated++;
        }}
    }}
    return saturated;
}}

static inline void {function}_to_float(float *real, const {type} *fixed) {{
{scales}
    int32_t i;
    for (i = 0; i < {length}; i++) real[i] = (float)fixed[i] * {scale};
}}"""


def converters(leaf: Leaf, prefix: str, function: str) -> str:
    """The macro for a port's fractional bits, and two functions whose names start with `function`."""
    high, fractions = (1 << leaf.word_length - 1) - 1, leaf.fraction_bits
    scales = [f"{2.0**-fraction:.9e}f" for fraction in fractions]
    if len(fractions) == 1:
        macro = f"#define {prefix}_FRACTION_BITS ({fractions[0]})"
        declaration, scale = f"const float scale = {scales[0]};", "scale"
    else:
        macro = f"/* Each element of {leaf.name} has its own format. */\n"
        macro += f"#define {prefix}_ELEMENT_FRACTION_BITS {{{', '.join(map(str, fractions))}}}"
        declaration, scale = f"static const float scales[] = {{{', '.join(scales)}}};", "scales[i]"
    text = _CONVERTERS.format(
        name=leaf.name,
        function=function,
        type=f"{leaf.dtype.name}_t",
        length=leaf.size,
        values="value" if leaf.size == 1 else "values",
        scales=textwrap.fill(declaration, 116, initial_indent=" " * 4, subsequent_indent=" " * 8),
        scale=scale,
        low=-high - 1,
        high=high,
        limit=high + 0.5,
    )
    return f"{macro}\n{text}"


def fixed_point_helpers(program: str, leaves: Mapping[str, Leaf]) -> list[str]:
    """A block of C for each fixed-point port. `leaves` goes by the start of each one's macros."""
    return [
        converters(leaf, prefix, program + "_" + _in_case_of(leaf.name, prefix[len(program) + 1 :]))
        for prefix, leaf in leaves.items()
        if leaf.fraction_bits and leaf.size
    ]


def _in_case_of(name: str, ending: str) -> str:
    """The end of a macro's prefix, which is the name or, for a method's port, also has the method's."""
    return ending[: -len(name)].lower() + name
