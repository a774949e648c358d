/* The recursion for RBF(0.1) on [0, 1] in long double, on a basis that mixfast does not use:
 * Fourier modes of period 2, which give the kernel to 1e-21. */
#include <math.h>

#define MODES 33

static long double energy[MODES], last[2][MODES], total[2][MODES];
static long steps;

static void waves(double x, long double out[2][MODES]) {
    const long double c = cosl(acosl(-1) * x), s = sinl(acosl(-1) * x);
    out[0][0] = 1, out[1][0] = 0;
    for (int k = 1; k < MODES; k++) {
        out[0][k] = out[0][k - 1] * c - out[1][k - 1] * s;
        out[1][k] = out[1][k - 1] * c + out[0][k - 1] * s;
    }
}

static long double dot(long double a[2][MODES], long double b[2][MODES]) {
    long double sum = 0;
    for (int k = 0; k < MODES; k++) sum += a[0][k] * b[0][k] + a[1][k] * b[1][k];
    return sum;
}

void learn(const double *x, const double *y, long n, double lam, double theta) {
    const long double pi = acosl(-1), length = 0.1;
    for (int k = 0; k < MODES; k++)
        energy[k] = (k ? 1 : 0.5L) * length * sqrtl(2 * pi) * expl(-powl(pi * k * length, 2) / 2);
    for (long i = 0; i < n; i++) {
        long double at[2][MODES];
        waves(x[i], at);
        const long double gamma = powl(++steps, -theta) / (1 + (long double)lam);
        const long double amount = gamma * (y[i] - dot(last, at));
        for (int part = 0; part < 2; part++)
            for (int k = 0; k < MODES; k++) {
                last[part][k] += amount * energy[k] * at[part][k] - gamma * lam * last[part][k];
                total[part][k] += last[part][k];
            }
    }
}

double predict(double x, int average) {
    long double at[2][MODES];
    waves(x, at);
    return average ? dot(total, at) / (steps + 1) : dot(last, at);
}
