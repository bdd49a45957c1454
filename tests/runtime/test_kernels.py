"""The kernel decorator: calls from Python, and what later processes make of the kept code."""

import math
import os
import pickle
import subprocess
import sys
import threading
import time
from typing import NamedTuple

import numpy as np
import pytest

from sepset.runtime import progress
from sepset.runtime.atomics import atomic_add, give_way
from sepset.runtime.kernels import forced_mode, kernel


@pytest.fixture
def compiled():
    with forced_mode(compiled=True):
        yield


class Span(NamedTuple):
    values: np.ndarray
    start: int
    stop: int


class Reversed(NamedTuple):
    values: np.ndarray
    stop: int
    start: int


@kernel
def weighted_sum(table):
    total = 0.0
    for row in range(table.shape[0]):
        for column in range(table.shape[1]):
            total += table[row, column] * (10 * row + column)
    return total


@kernel
def span_sum(span):
    total = 0
    for at in range(span.start, span.stop):
        total += span.values[at]
    return total


@kernel
def echo(value):
    return value, value > 0


@kernel
def clear(values):
    values[0] = 0


@kernel
def steps(stride):
    return len(range(0, 10, stride))


@kernel
def meet(arrivals):
    atomic_add(arrivals, 0, 1)
    for _ in range(10_000_000):
        if atomic_add(arrivals, 0, 0) == 2:
            return True
        give_way()
    return False


def test_each_type_and_layout_of_array_gets_code_of_its_own(compiled):
    table = np.arange(-5, 7).reshape(3, 4)
    frozen = table.copy()
    frozen.flags.writeable = False
    tables = [table, table / 2, table.astype("i4"), table.view("u8") % 5, table.T, table[:, ::2]]
    for each in 2 * [*tables, frozen, table[:0]]:
        rows, columns = np.indices(each.shape)
        assert weighted_sum(each) == (each * (10 * rows + columns)).sum()


def test_code_for_one_array_is_never_run_on_another(compiled):
    values = np.ones(3)
    clear(values)
    assert values.tolist() == [0, 1, 1]
    table = np.ones((2, 2))
    clear(table)
    assert table.tolist() == [[0, 0], [1, 1]]
    for unfit in np.frombuffer(bytes(8)), np.ones(3, values.dtype.newbyteorder()):
        with pytest.raises(Exception, match=r"readonly|dtype"):
            clear(unfit)


def test_named_tuples_are_read_by_name(compiled):
    values = np.array([1, 10, 100, 1000])
    assert span_sum(Span(values, 1, 3)) == 110
    assert span_sum(Reversed(values, 4, 2)) == 1100
    assert span_sum(Span(values, np.int64(0), 2)) == 11


def test_numbers_go_in_and_come_back_whole(compiled):
    for number in -3, 2**63 - 1, 0.1, True, np.uint64(2**64 - 1), np.int8(-7), np.float32(0.1):
        assert echo(number) == (number, number > 0)
        assert type(echo(number)[0]) is type(np.array(number).item())
    with pytest.raises(OverflowError):
        echo(2**70)


def test_a_huge_integer_leaves_no_unsigned_code_for_later_ones(compiled):
    negative = kernel(lambda number: number < 0)
    with pytest.raises(OverflowError):
        negative(2**63)
    assert negative(-3)


def test_what_the_entry_point_cannot_check_or_return_is_refused(compiled):
    with pytest.raises(TypeError, match="cannot take"):
        kernel(lambda days: len(days))(np.zeros(2, "datetime64[D]"))
    with pytest.raises(TypeError, match="cannot return"):
        kernel(lambda values: (1, values[1:]))(np.ones(2))


def test_no_global_is_compiled_in_unless_a_change_to_it_would_be_noticed(compiled):
    def reading(expression, constant):
        return kernel(eval(f"lambda: {expression}", {"CONSTANT": constant}))

    assert [reading("CONSTANT.stop", Span(0, 0, stop))() for stop in (1, 2)] == [1, 2]
    for unfit in reading("CONSTANT[0]", np.ones(1)), reading("CONSTANT.maxsize", sys):
        with pytest.raises(Exception, match="CONSTANT"):
            unfit()


def test_a_kernel_is_pickled_by_name():
    assert pickle.loads(pickle.dumps(atomic_add)) is atomic_add


def test_no_time_limit_runs_out_during_a_compilation():
    watch = progress.Watch("waiting", time_limit=100)
    with progress.compiling("a kernel"):
        before = watch.seconds_left
        time.sleep(0.02)
        assert watch.seconds_left == before
    time.sleep(0.02)
    assert watch.seconds_left < before


def test_a_call_leaks_no_references(compiled):
    values, number = np.ones(3), 1e9 + len(sys.argv)
    clear(values), echo(number)
    before = sys.getrefcount(values), sys.getrefcount(number)
    for _ in range(100):
        clear(values), echo(number)
    assert (sys.getrefcount(values), sys.getrefcount(number)) == before
    references = sys.getrefcount(echo(number))
    assert references == 1


def test_an_error_in_a_kernel_is_raised(compiled):
    assert steps(3) == 4
    with pytest.raises(RuntimeError, match="steps"):
        steps(0)


def test_two_threads_are_in_a_kernel_at_once(compiled):
    assert meet(np.ones(1, np.int64))
    arrivals, met = np.zeros(1, np.int64), []
    other = threading.Thread(target=lambda: met.append(meet(arrivals)))
    other.start()
    met.append(meet(arrivals))
    other.join()
    assert met == [True, True]


CALLER = """
import math, os, sys
from helper import offset
from sepset.runtime.kernels import expect_work, kernel

@kernel
def shifted(x):
    return math.lgamma(x) + math.ldexp(math.exp(x), -2) + offset()

if os.environ.get("LINKER"):
    from sepset.runtime.native import mcjit, variants
    variants.linker = mcjit
if folder := os.environ.get("PACKAGE"):
    from sepset.runtime.native import store
    store.__file__ = folder + "/store.py"
expect_work(float(sys.argv[1]))
print(shifted(4.0), "numba" in sys.modules)
"""
HELPER = """
from sepset.runtime.kernels import kernel

OFFSET = {}

@kernel
def offset():
    return OFFSET
"""


@pytest.fixture
def imports_numba(tmp_path):
    """Run a kernel in a new process, check its answer, and say whether it was compiled there."""
    (tmp_path / "caller.py").write_text(CALLER)

    def run(offset=1, work=1e9, **variables):
        (tmp_path / "helper.py").write_text(HELPER.format(offset))
        environment = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path / "cache"), **variables}
        command = [sys.executable, "-B", str(tmp_path / "caller.py"), str(work)]
        printed = subprocess.check_output(command, env=environment, text=True, timeout=120).split()
        assert float(printed[0]) == pytest.approx(math.log(6) + math.e**4 / 4 + offset)
        return printed[1] == "True"

    return run


def test_a_little_work_never_imports_numba(imports_numba):
    assert not imports_numba(work=100)


def test_numbas_switch_keeps_kernels_interpreted(imports_numba):
    assert not imports_numba(NUMBA_DISABLE_JIT="1")


def test_kept_code_is_used_until_it_is_outdated_or_damaged(imports_numba, tmp_path):
    assert imports_numba()
    assert not imports_numba(NUMBA_NUM_THREADS="1")
    (kept,) = (tmp_path / "cache").rglob("*.kernel")
    kept.write_bytes(kept.read_bytes()[:-100])
    assert imports_numba()
    assert imports_numba(offset=20)


def test_llvm_links_kept_code_on_other_platforms(imports_numba):
    assert imports_numba(LINKER="mcjit")
    assert not imports_numba(LINKER="mcjit")


@pytest.mark.skipif(os.name != "posix", reason="it is about POSIX permissions")
def test_with_a_read_only_home_code_is_kept_where_no_other_user_can_write(imports_numba, tmp_path):
    blocked = tmp_path / "blocked"
    blocked.write_text("a file, so that no folder can be made here")
    folders = dict.fromkeys(("PACKAGE", "XDG_CACHE_HOME", "HOME"), str(blocked))
    folders |= {"NUMBA_CACHE_DIR": "", "TMPDIR": str(tmp_path)}
    assert imports_numba(**folders)
    assert not imports_numba(**folders)
    (kept,) = tmp_path.rglob("*.kernel")
    kept.parent.chmod(0o777)
    assert imports_numba(**folders)


def printed_by(script, cache):
    environment = {**os.environ, "NUMBA_CACHE_DIR": str(cache)}
    return subprocess.check_output([sys.executable, "-c", script], env=environment, timeout=120)


def test_the_first_kernel_that_a_process_compiles_may_use_lanes(tmp_path):
    script = (
        "import numpy as np\n"
        "from sepset.runtime.kernels import expect_work, kernel\n"
        "from sepset.runtime.lanes import load, store\n"
        "@kernel\n"
        "def square(values):\n"
        "    store(values, 0, load(values, 0) * load(values, 0))\n"
        "expect_work(1e9)\n"
        "square(values := np.arange(16.0))\n"
        "print(values.sum())"
    )
    assert float(printed_by(script, tmp_path)) == sum(number**2 for number in range(16))


DISTURBED = """
import os, signal, sys, threading, time
from sepset.runtime.kernels import expect_work, kernel

expect_work(1e9)
double = kernel(lambda number: 2 * number)

def until_numba_is_half_imported():
    while "numba.core.types" not in sys.modules:
        time.sleep(0.001)
"""
CTRL_C = """
def press():
    until_numba_is_half_imported()
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Thread(target=press).start()
try:
    double(1)
except KeyboardInterrupt:
    print(double(21))
"""
FORK = """
threading.Thread(target=double, args=[1]).start()
until_numba_is_half_imported()
if os.fork() == 0:
    signal.alarm(60)
    print(double(21.0), flush=True)
    os._exit(0)
os.wait()
"""


@pytest.mark.skipif(os.name != "posix", reason="it is about POSIX signals and forks")
@pytest.mark.parametrize("disturbance", [CTRL_C, FORK], ids=["Ctrl-C", "fork"])
def test_kernels_still_compile_after_a_disturbance_in_mid_compilation(disturbance, tmp_path):
    assert float(printed_by(DISTURBED + disturbance, tmp_path)) == 42
