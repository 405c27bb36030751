// The part of CUDA C++ that the kernels use. Standard headers would triple the compile time.

#include "fibers.h"

// Otherwise the loader gives same-named shared arrays of different kernels one address.
#pragma GCC visibility push(hidden)

#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(threads, blocks)
#define __shared__ static

// The linker's marks around a library's static arrays.
extern char __bss_start[], _end[];

#define UNARY(name)                                          \
    static inline float name(float x) { return __builtin_##name##f(x); } \
    static inline double name(double x) { return __builtin_##name(x); }
#define BINARY(name)                                                     \
    static inline float name(float x, float y) { return __builtin_##name##f(x, y); } \
    static inline double name(double x, double y) { return __builtin_##name(x, y); }

namespace cuda_math {
UNARY(fabs) UNARY(sqrt) UNARY(log) UNARY(exp) UNARY(floor) BINARY(pow)
// The built-in ones call the C library.
template <class T> inline T fmax(T x, T y) { return y > x || x != x ? y : x; }
template <class T> inline T fmin(T x, T y) { return y < x || x != x ? y : x; }
static inline float fma(float x, float y, float z) { return __builtin_fmaf(x, y, z); }
static inline double fma(double x, double y, double z) { return __builtin_fma(x, y, z); }
}
using namespace cuda_math;

#define __longlong_as_double(x) __builtin_bit_cast(double, x)
#define __double_as_longlong(x) __builtin_bit_cast(long long, x)
#define __float_as_uint(x) __builtin_bit_cast(unsigned int, x)
#define __ffs __builtin_ffs
#define __fdividef(x, y) ((x) / (y))
#define __threadfence()
#define __popc __builtin_popcount
#define __popcll __builtin_popcountll

static inline void atomicAdd(double* total, double term) { *total += term; }

static inline int atomicAdd(int* total, int term) { return (*total += term) - term; }
static inline void atomicOr(int* bits, int more) { *bits |= more; }
static inline void atomicMin(long long* least, long long x) { *least = x < *least ? x : *least; }

namespace host {

// Types by NumPy's names, for the launcher to check its arguments against.
template <class T> constexpr const char* type_name = "unsupported";
template <> constexpr const char* type_name<long long> = "int64";
template <> constexpr const char* type_name<void*> = "*";
template <> constexpr const char* type_name<bool*> = "*bool";
template <> constexpr const char* type_name<int*> = "*int32";
template <> constexpr const char* type_name<long long*> = "*int64";
template <> constexpr const char* type_name<float*> = "*float32";
template <> constexpr const char* type_name<double*> = "*float64";
template <class T> constexpr const char* type_name<const T*> = type_name<T*>;

template <class... Parameter>
const char* parameter_type(void (*)(Parameter...), int index) {
    const char* names[] = {type_name<Parameter>..., nullptr};
    return names[index];
}

struct Call {  // Braces evaluate their contents in order, which a call's parentheses need not.
    template <class... Parameter>
    Call(void (*kernel)(Parameter...), Parameter... arguments) { kernel(arguments...); }
};

template <class... Parameter>
void call(void (*kernel)(Parameter...), const long long* words) {
    Call{kernel, (Parameter)*words++...};
}

}  // namespace host

#define EXPORT extern "C" __attribute__((visibility("default")))
#define EXPORT_KERNEL(kernel)                                                                     \
    EXPORT const char* parameter_type(int index) { return host::parameter_type(kernel, index); }  \
    EXPORT bool launch(const void* words, unsigned int n_blocks, unsigned int n_threads) {        \
        const auto thread = [](const void* from) { host::call(kernel, (const long long*)from); }; \
        return run_grid(thread, words, n_blocks, n_threads, __bss_start, _end);                   \
    }
