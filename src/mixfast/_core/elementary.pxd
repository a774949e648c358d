# Elementary functions of whole arrays.

cdef extern from "elementary.h" nogil:
    enum:
        MF_PANEL_BITS
        MF_PANEL_TERMS

    ctypedef struct mf_table:
        const double* rows
        double per_unit, last

    ctypedef struct mf_elementary_ops:
        void log1p(double* x, Py_ssize_t n, double inner, double outer) noexcept nogil
        void exp(double* x, Py_ssize_t n, double inner, double outer) noexcept nogil
        void expm1(double* x, Py_ssize_t n, double inner, double outer) noexcept nogil
        void sine(const double* x, Py_ssize_t n, double inner, double* out) noexcept nogil
        void look_up(const mf_table*, const double* x, Py_ssize_t n, double* out) noexcept nogil

    const mf_elementary_ops* mf_elementary(int isa)
