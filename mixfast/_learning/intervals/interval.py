"""Student's interval from the batches' estimates, and the checks that widen or refuse it."""

import numpy as np

from mixfast._learning.descent import DescentModel
from mixfast._learning.intervals.batches import Batches
from mixfast._learning.intervals.record import N_SNAPSHOTS, some_of
from mixfast._learning.losses import is_squared
from mixfast._lib.checks import Floats
from mixfast._lib.threads import Pool

# Checks of the whole run look at so many of its inputs, and cut its samples in so many blocks.
_PROBES = _BLOCKS = 64
# The points that are taken at once.
_CHUNK = 2**15
_TINY = 1e-300


def confidence_interval(model: DescentModel, x: Floats, level: float, pool: Pool) -> Floats:
    """The lower and the upper ends, each in the shape of the predictions."""
    record = model.record
    assert record is not None
    if len(record.snapshots) < N_SNAPSHOTS:
        needed = record.due(N_SNAPSHOTS - 1) + 1
        raise ValueError(
            f"an interval needs a longer mean: at least {needed:,} samples with "
            f"average={model.options.average}, not {model.n_seen:,}. Learn more samples"
        )
    batches = Batches(model, record, pool)
    probes, memory = some_of(batches.samples.x, _PROBES), _short_memory(batches)
    model.engine.require_time_to_predict(N_SNAPSHOTS * len(x))
    discarded = np.sqrt(model.space.c_k_squared) * model.engine.store.discarded()
    ends = []
    for start in range(0, max(len(x), 1), _CHUNK):
        points = np.vstack([probes, x[start : start + _CHUNK]])
        predictions = batches.predict(points)
        centres, deviations, slow = _undamped(batches, points)
        errors, step = _standard_errors(deviations, memory), centres - predictions
        if not is_squared(model.options.loss):
            _require_near(batches, step, errors)
        doubt = _error_of_step(batches, step, errors, slow)
        unseen = _beyond_the_data(model, batches, points, predictions)
        scales = np.hypot(errors, np.hypot(doubt, unseen)) + _TINY
        low, high = centres + scales * _ends(-step / scales, len(batches.lengths) - 1, level)
        ends.append(np.array([low.T - discarded, high.T + discarded])[:, _PROBES:])
    return np.concatenate(ends, axis=1).reshape(2, len(x), *model.output_shape)


def _ends(inside: Floats, freedom: int, level: float) -> Floats:
    """The shortest interval that has this mass of Student's law and holds a given point.

    That is the prediction. If it is biased, one end reaches out to it, and the other comes in.
    """
    from scipy.special import stdtr, stdtrit

    sides = np.array([inside - 0.1, -inside - 0.1])
    tails = np.minimum(stdtr(freedom, sides), (1 - level) / 2)
    low, high = np.minimum(sides, stdtrit(freedom, 1 - level - tails[::-1]))
    return np.array([low, -high])


def _undamped(batches: Batches, points: Floats) -> tuple[Floats, Floats, Floats]:
    """`_pooled` estimates, with the most damping that hides no bias.

    Damping leaves the slowest modes where the learner has them. That is right if f_lambda has
    little in them, and then less damping changes the estimates only by noise. The last result is
    that noise over the standard error, up to 1, which is 0 if there are no such modes.
    """
    dampings = np.maximum(batches.lam, batches.damping / np.array([1, 6, 36]))
    estimates = batches.estimates(points, dampings)
    centres, deviations = _pooled(estimates, batches.lengths)
    changes, noise = _pooled(np.diff(estimates, axis=0), batches.lengths)
    noise, errors = _norm(noise), _norm(deviations[:-1])

    def is_bias(size: Floats, noise: Floats, errors: Floats, least: Floats | float) -> np.ndarray:
        return (size > least * noise) & (size > 0.4 * errors)

    typical = _typical(changes), _typical(noise), _typical(errors)
    overall = is_bias(*typical, np.array([1.5, 2])[:, None, None])
    if overall.all(axis=0).any() and dampings[-1] > batches.lam:
        raise ValueError(
            "the learner has not forgotten its start: parts of f_lambda are still being learnt. "
            f"Use a lam of {2 * batches.damping:.1g} or more, or far more samples, or steps that "
            "stay large for longer (a larger t0 or a smaller theta)"
        )
    choice = np.cumprod(overall | is_bias(np.abs(changes), noise, errors, 4), axis=0).sum(axis=0)
    # A change that is too small to act on still widens the interval.
    excess = np.maximum(typical[0] ** 2 - typical[1] ** 2, 0) / (typical[2] ** 2 + _TINY)
    deviations[:-1] *= np.sqrt(1 + excess)[..., None]
    slow = np.minimum(typical[1][0] / (typical[2][0] + _TINY), 1)
    return np.choose(choice, centres), np.choose(choice[:, None], deviations), slow


def _error_of_step(batches: Batches, step: Floats, errors: Floats, slow: Floats) -> Floats:
    """A standard error for the Newton step. Its shares were chosen by simulation."""
    size = np.maximum(np.abs(step), _typical(step))
    # The Hessian is only an estimate. At a kink, the step gives no more than the order of the bias.
    error = np.where(batches.has_kinks[:, None], 0.7 * size, 0.1 * np.abs(step))
    # Where a damped step finds a clear bias, more of it lies in the modes that it leaves.
    clear = np.sqrt(np.maximum(size**2 - 2 * errors**2, 0))
    return np.maximum(error, slow * clear)


def _beyond_the_data(model: DescentModel, batches: Batches, x: Floats, f: Floats) -> Floats:
    """How far off f may be, where it rests on unlearnt modes more than it does at the samples.

    The data say nothing of those modes, so f_lambda is taken to be as large in them as in others.
    """
    if batches.lam == batches.damping:
        return np.zeros(f.shape)
    seen = some_of(batches.samples.x, 2048)
    at_seen, at_x = (batches.hessian.slow_part(each, batches.damping) for each in (seen, x))
    excess = np.maximum(at_x - 2 * np.quantile(at_seen, 0.998, axis=1, keepdims=True), 0)
    share = np.sqrt(excess / (model.space.terms.diagonal(seen).mean() + _TINY))
    return (1 - batches.lam / batches.damping) * share * _typical(f)


def _pooled(estimates: Floats, lengths: Floats) -> tuple[Floats, Floats]:
    """The batches' weighted mean, and deviations from it whose norm is its standard error."""
    shares = lengths / lengths.sum()
    mean = shares @ estimates
    return mean, (estimates - mean[..., None, :]) * np.sqrt(shares / (len(shares) - 1))[:, None]


def _standard_errors(deviations: Floats, memory: Floats) -> Floats:
    """They are raised if neighbouring batches, or blocks, are alike."""
    alike = np.clip(_correlation(deviations[..., :_PROBES]), 0, 0.8)
    factor = np.maximum((1 + alike) / (1 - alike), 1 + 0.6 * (memory / (1 - memory)) ** 2)
    return _norm(deviations) * np.sqrt(factor)[:, None]


def _short_memory(batches: Batches) -> Floats:
    """The correlation of the gradients in neighbouring blocks of samples, unless it is too high."""
    features, derivatives = batches.hessian.at_samples, batches.derivatives.T[..., None]
    starts = np.arange(_BLOCKS) * len(features) // _BLOCKS

    def by_block(rows: Floats) -> Floats:
        return np.add.reduceat(rows - rows.mean(axis=0), starts)

    at_probes = some_of(features, _PROBES).T
    gradients = np.array([by_block(each * features) for each in derivatives])
    # Slow noise may shift all outputs alike, which the other modes would drown.
    memory = np.maximum(
        _correlation(batches.hessian.solve(gradients, batches.damping) @ at_probes),
        _correlation(np.array([by_block(each) for each in derivatives])),
    )
    has_slow_inputs = _correlation(by_block(features) @ at_probes) > 0.78
    if memory.max() > (0.35 if has_slow_inputs else 0.75):
        raise ValueError(
            f"the {'inputs' if has_slow_inputs else 'residuals'} drift, or mix too slowly for an "
            "interval: neighbouring 64ths of the run are still alike. Learn a run that is at least "
            "100 times as long as the data's memory. If the rows are independent but sorted, "
            "shuffle them; if there is a trend, remove it"
        )
    return np.maximum(memory, 0)


def _require_near(batches: Batches, step: Floats, errors: Floats) -> None:
    """Beyond the secants, a Newton step is right only for a quadratic loss."""
    is_far = _typical(step) > np.maximum(batches.secant[:, None], 3 * _typical(errors))
    if is_far[~batches.has_kinks].any():
        raise ValueError(
            f"the learner is about {_typical(step).max():.2g} from f_lambda, which is too far for "
            "an interval with this loss. If it has not forgotten its start, use more samples, a "
            "larger t0 or a larger lam. If its steps are too large for the noise in y, use a "
            "smaller step or a larger theta"
        )


def _correlation(series: Floats) -> Floats:
    """The correlation of neighbouring rows, pooled over the columns, which have the mean 0."""
    products = (series[..., 1:, :] * series[..., :-1, :]).sum(axis=(-2, -1))
    return products / (np.square(series).sum(axis=(-2, -1)) + _TINY)


def _norm(deviations: Floats) -> Floats:
    return np.linalg.norm(deviations, axis=-2)


def _typical(values: Floats) -> Floats:
    """The root mean square over the probes, which are the first points."""
    return np.sqrt(np.square(values[..., :_PROBES]).mean(axis=-1, keepdims=True))
