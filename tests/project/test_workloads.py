"""Every public call that does real work has a small and a large workload in bench/workloads.py."""

import contextlib
import functools
import importlib
import inspect
import sys
import traceback
from pathlib import Path

import pytest
from public import classes_and_functions, members_of

import mixfast as mf
from mixfast._cli import COMMANDS

with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(Path(__file__).parents[2] / "bench")
    import check
    import jobs
    import workloads

NO_WORKLOAD = {
    "It only describes something, and later calls do the work": """
        CopulaChain.thin Process.thin Problem.autoregression Problem.from_pairs
        Problem.policy_evaluation copulas.Copula.rotate""",
    "It is a closed formula of a few values": """
        Power.__call__ Spectrum.effective_dimension mixing.Envelope.__call__ bounds.Bound.to_target
        bounds.RKHS.approximation bounds.RKHS.published bounds.Hilbert.published
        losses.Loss.derivative""",
    "It only hands over values that are known": """
        BacktestScores.to_frame Solution.norm Spectrum.source_target Sweep.select""",
    "It joins the compiled loops, which have workloads, to a user's compiled code": """
        KernelLearner.handle CopulaChain.handle FiniteChain.handle copulas.Copula.sampler
        embed.Kernel.__call__""",
}
ONE_SIZE = {"mixfast demo"}


def public_calls():
    """For each name, its class and functions. A method is named by its first public class."""
    public = {key.removeprefix("mixfast."): value for key, value in classes_and_functions().items()}
    names = {value: name for name, value in public.items() if inspect.isclass(value)}
    calls = {name: (None, [value]) for name, value in public.items() if inspect.isroutine(value)}
    for cls in names:
        for name, member in members_of(cls):
            # A plain property is taken to be cheap, and a cached one to be costly.
            if not isinstance(member, property):
                first = next(c for c in reversed(cls.__mro__) if c in names and name in dir(c))
                _, functions = calls.setdefault(f"{names[first]}.{name}", (first, []))
                functions.append(getattr(member, "func", member))
    for name in COMMANDS:
        run = importlib.import_module(f"mixfast._cli.commands.{name}").run
        calls[f"mixfast {name}"] = None, [run]
    return calls


CALLS = public_calls()


class Reached(BaseException):
    pass


def makes(call, workload):
    """Whether the timed part of a workload makes this call. It is stopped there, to be quick."""
    cls, functions = CALLS[call]
    codes = {inspect.unwrap(function).__code__ for function in functions}
    untimed = jobs.samples.__code__

    def watch(frame, event, _):
        if frame.f_code not in codes:
            return
        callers = [caller for caller, _ in traceback.walk_stack(frame.f_back)]
        is_timed = all(caller.f_code is not untimed for caller in callers)
        is_nested = any(c.f_globals.get("__name__", "").startswith("mixfast.") for c in callers)
        is_its_own = cls is None or isinstance(frame.f_locals.get("self"), cls)
        if is_timed and is_its_own and (call.startswith("mixfast ") or not is_nested):
            raise Reached

    before = sys.gettrace()
    sys.settrace(watch)
    try:
        workload()
    except Reached:
        return True
    finally:
        sys.settrace(before)
    return False


def test_each_public_call_has_a_workload_or_a_reason():
    """Give a new call a row in bench/workloads.py, or list it in NO_WORKLOAD."""
    exempt = " ".join(NO_WORKLOAD.values()).split()
    assert {*workloads.TABLE, *exempt} == set(CALLS)
    assert not set(exempt) & set(workloads.TABLE)


def test_each_call_has_a_small_and_a_large_size():
    def has_both(call):
        sizes = [size for row in workloads.rows_of(call).values() for size in row[:-1]]
        return max(sizes) >= 10 * min(sizes)

    assert {call for call in workloads.TABLE if not has_both(call)} == ONE_SIZE


def test_each_family_of_copulas_is_sampled():
    families = {name for name in mf.copulas.__all__ if name[0].isupper()} - {"Copula"}
    assert families <= set(workloads.rows_of("CopulaChain.sample"))


def test_each_row_makes_the_call_that_it_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(jobs, "PREPARED", {})
    monkeypatch.setattr(sys, "path", list(sys.path))
    rows = [(call, *row) for call in workloads.TABLE for row in workloads.rows_of(call).items()]
    assert [
        (call, variant)
        for call, variant, (smallest, *_, job) in rows
        if not makes(call, functools.partial(job, smallest))
    ] == []


def test_a_call_does_not_count_if_it_is_nested_untimed_or_of_another_class(tmp_path):
    assert makes("KernelLearner.update", lambda: jobs.learn(10))
    assert not makes("KernelLearner.update", lambda: jobs.prepared(jobs.learn)(10))
    assert not makes("KernelLearner.save", lambda: jobs.rls(10).save(tmp_path / "a.npz"))
    regressor = jobs.estimator("KernelRLSRegressor").fit(*jobs.samples(10))
    assert not makes("KernelRLS.predict", lambda: regressor.predict(jobs.points(1)))


def compared(monkeypatch, base, tree):
    """Run the check on builds that are dicts of times."""

    def timer(times):
        def seconds(name):
            if times.get(name) is None:
                raise check.Unable("AttributeError")
            return times[name]

        return contextlib.nullcontext((list(times), seconds))

    monkeypatch.setattr(check, "timer", timer)
    check.verdict(*check.compare(base, tree, ""), "main")


def test_the_check_passes_over_a_call_that_the_base_lacks(monkeypatch, capsys):
    compared(monkeypatch, {"a": 1}, {"a": 1.1, "b": 1})
    assert " 1.100  a\n   new  b (AttributeError)" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("tree", "message"),
    [({"a": 1.2}, "slower:\n  a"), ({"a": None}, "cannot run a"), ({"b": 1}, "Nothing was")],
)
def test_the_check_fails(monkeypatch, tree, message):
    with pytest.raises(SystemExit, match=message):
        compared(monkeypatch, {"a": 1}, tree)
