"""Names programs by strings, since a graph of PyTorch's can hold no other objects.

The key of an eager function holds its whole model, so that a saved graph runs in any process. That
of a session, whose weights may be large, holds for as long as the session lives.
"""

import base64
import functools
import json
import uuid
import weakref

from cofactor._model import Model
from cofactor._program import Options, Program

_SESSION = "session "
_KEYS: weakref.WeakKeyDictionary[Program, str] = weakref.WeakKeyDictionary()
_PROGRAMS: weakref.WeakValueDictionary[str, Program] = weakref.WeakValueDictionary()


def key_of(program: Program) -> str:
    if program not in _KEYS:
        if program.options.keep_workspace:
            key = _SESSION + uuid.uuid4().hex
        else:
            model = base64.b64encode(program.graph.serialize(False)).decode()
            key = json.dumps([program.options, model])
        _KEYS[program], _PROGRAMS[key] = key, program
    return _KEYS[program]


def program_of(key: str) -> Program:
    return _PROGRAMS.get(key) or _decode(key)


@functools.lru_cache(maxsize=128)
def _decode(key: str) -> Program:
    if key.startswith(_SESSION):
        raise RuntimeError(
            "this graph calls a Cofactor session that is gone, or was in another process: "
            "keep the wrapped module, or save the whole with cofactor.torch.export"
        )
    options, model = json.loads(key)
    return Program(Model(base64.b64decode(model))._graph, Options(*options))
