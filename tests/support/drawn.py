"""Reading the data back from a figure's axes."""

import numpy as np


def assert_drawn(axes, label, x, y):
    """The one line whose label starts with `label` has these points, and not only gaps."""
    (line,) = (each for each in axes.lines if each.get_label().startswith(label))
    np.testing.assert_array_equal(line.get_xdata(), x)
    np.testing.assert_allclose(line.get_ydata(), y, rtol=1e-9)
    assert line.get_visible() and np.isfinite(line.get_ydata()).any()


def mean_square(errors):
    """The mean over the runs, which is what a plot of simulated errors shows."""
    return np.square(errors).mean(axis=0)


def assert_nothing_is_covered(figure):
    """In pixels, as drawn: legends are on the page and off the data, and slopes are under it.

    Returns the number of reference slopes.
    """
    figure.draw_without_rendering()
    legends = [*figure.legends, *filter(None, (axes.get_legend() for axes in figure.axes))]
    boxes, n_slopes = [legend.get_window_extent() for legend in legends], 0
    assert boxes and all(figure.bbox.padded(1).count_contains(box.corners()) == 4 for box in boxes)
    for axes in figure.axes:
        slopes = [line for line in axes.lines if line.get_label().startswith("$t^")]
        curves = [line.get_xydata() for line in axes.lines if line not in slopes]
        curves += [path.vertices for band in axes.collections for path in band.get_paths()]
        data = np.concatenate([_pixels_along(axes, each) for each in curves])
        references = [_pixels_along(axes, line.get_xydata()) for line in slopes]
        for x, y in (each.T for each in references):
            assert len(x) == 50 and np.hypot(np.ptp(x), np.ptp(y)) > 10
            above = data[(x[0] <= data[:, 0]) & (data[:, 0] <= x[-1])]
            assert (above[:, 1] > np.interp(above[:, 0], x, y) + 1).all()
        assert not any(box.count_contains(np.concatenate([data, *references])) for box in boxes)
        assert min(axes.bbox.size) > figure.dpi
        n_slopes += len(slopes)
    return n_slopes


def _pixels_along(axes, vertices):
    """Fifty points on each segment of a polyline, as far as they are within the axes."""
    corners = axes.transData.transform(vertices)
    ends = (corners[:-1], corners[1:]) if len(corners) > 1 else (corners, corners)
    with np.errstate(invalid="ignore"):
        points = np.linspace(*ends, 50).reshape(-1, 2)
    return points[((axes.bbox.min <= points) & (points <= axes.bbox.max)).all(axis=1)]
