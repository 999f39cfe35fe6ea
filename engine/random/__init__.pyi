from .block import BlockGenerator as BlockGenerator
from .single import VectorizedGenerator as VectorizedGenerator
from .sources import Rng as Rng
from .sources import inside_study as inside_study
from .sources import resolve as resolve
from .sources import stream_keys as stream_keys
