from . import quantization as quantization
from . import quantum as quantum
from .capture.autograph import autograph as autograph
from .capture.tflite import load_tflite as load_tflite
from .compiler import compile as compile
from .errors import BarejaxError as BarejaxError
from .errors import BarejaxWarning as BarejaxWarning
from .errors import CompileError as CompileError
from .errors import RunError as RunError
from .extend import PassPlugin as PassPlugin
from .extend import c_function as c_function
from .hls.options import HlsOptions as HlsOptions
from .program import Program as Program
from .quantization.post_training import quantize as quantize

__version__: str
