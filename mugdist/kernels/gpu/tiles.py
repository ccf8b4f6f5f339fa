"""The tiles of the matrix products between a chunk's examples and its pool."""

import triton
import triton.language as tl

# Three tensor-core products in place of one keep float32's digits. With one, |q|^2 - 2 q.e + |e|^2
# would lose the small distances.
PRECISION = tl.constexpr("tf32x3")


@triton.jit
def chunk_and_start(PER_CHUNK: tl.constexpr, TILE: tl.constexpr) -> tl.tuple:
    """The programs run over chunks, and within each over its tiles."""
    tiles: tl.constexpr = (PER_CHUNK + TILE - 1) // TILE
    return (tl.program_id(0) // tiles).to(tl.int64), tl.program_id(0) % tiles * TILE


@triton.jit
def examples_of(
    chunk: tl.tensor, start: tl.tensor, n: tl.tensor, SPEC: tl.constexpr, EXAMPLES: tl.constexpr
) -> tl.tuple:
    i = start + tl.arange(0, EXAMPLES)
    return chunk * SPEC.chunk + i, (i < SPEC.chunk) & (chunk * SPEC.chunk + i < n)


@triton.jit
def load_tile(rows: tl.tensor, is_row: tl.tensor, k: tl.tensor, LIMIT: tl.constexpr) -> tl.tensor:
    return tl.load(rows[:, None] + k[None, :], is_row[:, None] & (k < LIMIT)[None, :], 0.0)
