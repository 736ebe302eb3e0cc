"""jax.random with its default generator, Threefry, which gives the bits that JAX gives."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.random import threefry_prng_impl as threefry

from .._graph import Value
from .._translate import Call, composite, key_of_words, rule, words_of_key

_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))

rule("random_wrap")(lambda _, words: key_of_words(words))
rule("random_unwrap")(lambda _, key: words_of_key(key))


def _for_each(call: Call, function: Callable[..., Any], rank: int, *inputs: Value) -> Value:
    for _ in range(rank):
        function = jax.vmap(function)
    return call.inline(function, *inputs)[0]


@rule("random_seed")
def _seed(call: Call, seeds: Value) -> Value:
    return key_of_words(_for_each(call, threefry.seed, seeds.rank, seeds))


@rule("random_split")
def _split(call: Call, keys: Value) -> Value:
    words = words_of_key(keys)
    return key_of_words(
        _for_each(call, lambda k: threefry.split(k, call["shape"]), keys.rank, words)
    )


@rule("random_fold_in")
def _fold_in(call: Call, keys: Value, data: Value) -> Value:
    inputs = words_of_key(keys.expand(call.shape)), data.expand(call.shape)
    return key_of_words(_for_each(call, threefry.fold_in, len(call.shape), *inputs))


@rule("random_bits")
def _bits(call: Call, keys: Value) -> Value:
    def draw(words: Array) -> Any:
        return threefry.random_bits(words, call["bit_width"], call["shape"])

    return _for_each(call, draw, keys.rank, words_of_key(keys))


@rule("iota_2x32_shape")
def _counters(call: Call) -> list[Value]:
    ends = (call.graph.constant(n, np.int64) for n in (0, np.prod(call.shape), 1))
    steps = next(ends).op("Range", *ends, shape=[int(np.prod(call.shape))]).reshape(call.shape)
    return [steps / 2**32, steps]


@composite("threefry2x32")
def _threefry(_: Call, key0: Array, key1: Array, x: Array, y: Array) -> tuple[Array, Array]:
    """The 20 rounds of Threefry-2x32, by Salmon, Moraes, Dror and Shaw."""
    keys = key0, key1, key0 ^ key1 ^ jnp.uint32(0x1BD11BDA)
    x, y = x + key0, y + key1
    for i in range(1, 6):
        for bits in _ROTATIONS[(i - 1) % 2]:
            x = x + y
            y = (y * jnp.uint32(2**bits) + jax.lax.div(y, jnp.uint32(2 ** (32 - bits)))) ^ x
        x, y = x + keys[i % 3], y + keys[(i + 1) % 3] + i
    return x, y
