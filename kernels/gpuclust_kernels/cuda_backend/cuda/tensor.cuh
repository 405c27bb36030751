// The instructions that have no name in C++. The tests' simulated GPU brings its own.

#ifdef __CUDACC__

// Add a warp's product of 16 x 16 and 16 x 8 halves to 16 x 8 floats. A word holds two halves, and
// the PTX manual says under `mma.m16n8k16` which cells each thread has. The whole warp must take
// part, so `volatile` keeps the compiler from moving this into a branch that reads the result.
DEVICE void multiply_tiles(float (&c)[4], unsigned int a0, unsigned int a1, unsigned int a2,
                           unsigned int a3, unsigned int b0, unsigned int b1) {
#if __CUDA_ARCH__ >= 800
    asm volatile(
        "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"
        " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1));
#else
    asm volatile(
        "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32"
        " {%0,%1,%2,%3}, {%4,%5}, {%8}, {%0,%1,%2,%3};"
        "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32"
        " {%0,%1,%2,%3}, {%6,%7}, {%9}, {%0,%1,%2,%3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1));
#endif
}

// Copy 16 bytes to shared memory. They have arrived once this thread has called `finish_copies`.
DEVICE void start_copy(void* to, const void* from) {
#if __CUDA_ARCH__ >= 800
    const unsigned int address = __cvta_generic_to_shared(to);
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(address), "l"(from) : "memory");
#else
    *(uint4*)to = *(const uint4*)from;
#endif
}

DEVICE void finish_copies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

#endif
