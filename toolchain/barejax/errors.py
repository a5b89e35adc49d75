"""The errors that users see, and the status codes that compiled programs return."""

from enum import IntEnum

from barejax.locations import Location


class BarejaxError(Exception):
    """A failure whose message is complete: the command line prints it without a traceback."""


class CompileError(BarejaxError):
    """The program, or an option, cannot be compiled."""

    def __init__(self, message: str, location: Location | None = None) -> None:
        if location:
            message += f"\n  at {location}" + (f": {location.text}" if location.text else "")
        super().__init__(message)
        self.location = location


class RunError(BarejaxError):
    """A compiled program could not be run, or returned the code in `status`."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class BarejaxWarning(UserWarning):
    """The program compiles, but probably not to what its author wants."""


def summary(error: BaseException) -> str:
    """One line about an exception that is not ours."""
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line[:400]}"


class Status(IntEnum):
    """What an entry returns. C sees these as BAREJAX_OK and BAREJAX_ERR_*; the values never change."""

    OK = 0
    SIZE = -1  # a dimension is outside the program's variants or bounds
    TAPE_FULL = -2
    EXTERNAL = -3  # a user's C function failed
    ITERATIONS = -4  # a loop would have passed max_iterations
    QPU_TIMEOUT = -16
    QPU_LATE = -17
    QPU_OVERFLOW = -18
    QPU_STALE = -19
    QPU_WIRE = -20
    QPU_UNSUPPORTED = -21
    QPU_IO = -22
