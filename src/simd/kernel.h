/* A kernel as the compiled code sees it: a sum of terms. kernel_values.h has their functions. */
#ifndef MF_KERNEL_H
#define MF_KERNEL_H

#include <stddef.h>

typedef struct {
    /* The function's place in MF_KERNELS. The other fields are its parameters. */
    int kind;
    int degree;
    double coef0;
    double amplitude;
    /* At distance r, RBF decays as exp(-rate r^2) and Matern as exp(-rate r). */
    double rate;
    /* A factor for each coordinate's difference, or NULL if all are 1. */
    const double *stretch;
    /* Of a polynomial of this `degree`, lowest power first. */
    const double *coefficients;
} mf_term;

typedef struct {
    const mf_term *terms;
    ptrdiff_t n_terms;
    ptrdiff_t dim;
} mf_kernel;

/* Decay past exp(-MF_FAR) counts as zero, which keeps slow subnormal numbers out of the sums. */
#define MF_FAR 500.0

#endif
