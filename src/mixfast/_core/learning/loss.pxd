from mixfast._core.isa cimport active_isa
from mixfast._core.learning.scaling cimport MF_SUM_AMOUNT, mf_functions


cdef extern from "learning/gradient_step.h" nogil:
    enum:
        MF_LOSS_squared
        MF_LOSS_CALLBACK

    const char* MF_LOSS_NAMES

    ctypedef struct mf_loss:
        int kind
        double parameter
        double (*callback)(void* object, double f, double y) noexcept nogil
        void* object

    ctypedef struct mf_steps:
        const double* scale
        const double* weight
        const double* gain
        mf_loss loss

    ctypedef struct mf_rule:
        mf_steps steps
        Py_ssize_t batch
        const double* y
        const double* sample_weights
        Py_ssize_t y_stride
        const int* next
        double discount
        double* discounted
        double* derivatives
        bint are_known

    ctypedef struct mf_rule_ops:
        void follow(
            const mf_rule*, mf_functions, Py_ssize_t n, double* values, void* context,
            void (*evaluate)(void*, Py_ssize_t point, int n, double* values) noexcept nogil,
            void (*add)(void*, Py_ssize_t point, int n, const double* amounts) noexcept nogil,
        ) noexcept nogil
        void predict(mf_functions, Py_ssize_t batch, const double* values, Py_ssize_t n,
                     const double* factors, Py_ssize_t n_iterates, double* out) noexcept nogil
        double derivative(const mf_loss*, double f, double y) noexcept nogil

    const mf_rule_ops* mf_rules(int isa)
    double MF_SQUARED_DERIVATIVE(double f, double y)
    mf_steps mf_steps_from(mf_steps, Py_ssize_t first)


cdef class CompiledLoss:
    cdef mf_loss spec
    cdef object function
    cdef double curvature
    cdef double least, most
    cdef bint is_binary

    cdef int fill_derivatives(self, const double* f, const double* y, Py_ssize_t n,
                              Py_ssize_t n_outputs, double* out) except -1 nogil


cdef inline bint is_label(CompiledLoss loss, double y) noexcept nogil:
    if loss.is_binary:
        return y == loss.least or y == loss.most
    return loss.least <= y <= loss.most


cdef inline double derivative_at(const mf_loss* loss, double f, double y) noexcept nogil:
    if loss.kind == MF_LOSS_squared:
        return MF_SQUARED_DERIVATIVE(f, y)
    return mf_rules(active_isa()).derivative(loss, f, y)


cdef inline void fill_amounts(const mf_steps* steps, Py_ssize_t i, double y, double value,
                              double* amounts) noexcept nogil:
    """Write the multiples of K(x, .) that plain step i adds to A and to B, given y and A(x)."""
    amounts[0] = steps.gain[i] * -derivative_at(&steps.loss, steps.scale[i] * value, y)
    amounts[1] = MF_SUM_AMOUNT(steps.weight[i], amounts[0])
