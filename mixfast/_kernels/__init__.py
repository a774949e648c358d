"""The kernel classes, and a kernel as a sum of terms."""
