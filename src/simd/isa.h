/* Run-time choice among the copies of a C file, one per instruction set.
 *
 * A file exports one table of function pointers, `const T MF_VARIANT(name) = {...}`. Its header
 * says `MF_DISPATCH(T, name)`, which defines `const T *name(int isa)`. */
#ifndef MF_ISA_H
#define MF_ISA_H

enum { MF_BASELINE, MF_AVX2, MF_AVX512 };

#define MF_JOIN_(name, isa) name##_##isa
#define MF_JOIN(name, isa) MF_JOIN_(name, isa)
#define MF_VARIANT(name) MF_JOIN(name, MF_ISA)

#if defined(__x86_64__)

#define MF_BASELINE_NAME "baseline"
#define MF_DISPATCH(T, name)                                                                       \
    extern const T name##_baseline, name##_avx2, name##_avx512;                                    \
    static inline const T *name(int isa) {                                                         \
        return isa == MF_AVX512 ? &name##_avx512 : isa == MF_AVX2 ? &name##_avx2 : &name##_baseline; \
    }

static inline int mf_best_isa(void) {
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return MF_BASELINE;
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl"))
        return MF_AVX512;
    return MF_AVX2;
}

#else

#if defined(__aarch64__)
#define MF_BASELINE_NAME "neon"
#else
#define MF_BASELINE_NAME "baseline"
#endif
#define MF_DISPATCH(T, name)                                                                       \
    extern const T name##_baseline;                                                                \
    static inline const T *name(int isa) { return (void)isa, &name##_baseline; }

static inline int mf_best_isa(void) { return MF_BASELINE; }

#endif

/* The doubles in one vector, as the chosen copy was compiled. */
MF_DISPATCH(int, mf_lanes)

#endif
