"""A pytest plugin for compute-sanitizer, which cannot see an overrun within a memory pool."""

import cupy

cupy.cuda.set_allocator(None)
