"""An interrupt, wherever it lands, leaves no lock held."""

import pytest

from support.processes import needs_posix, run


def test_helpers_still_come_after_an_interrupt_at_any_point():
    script = """
        import faulthandler, threading
        from gpuclust_kernels.runtime import run_tasks
        faulthandler.dump_traceback_later(60, exit=True)

        def interrupt_after(n_calls):
            left = iter(range(n_calls))
            def count(frame, event, _):  # Python runs signal handlers as calls start and end.
                if event in ("call", "c_return") and next(left, None) is None:
                    raise KeyboardInterrupt
            return count

        with gpuclust.thread_limit(2):
            for n_calls in range(1000):
                try:
                    sys.setprofile(interrupt_after(n_calls))
                    run_tasks(abs, [1, 2, 3])
                    sys.setprofile(None)
                    break
                except KeyboardInterrupt:
                    both = threading.Barrier(2)
                    run_tasks(lambda _: both.wait(), [1, 2])
        print(n_calls)
    """
    assert 10 < int(run(script).stdout) < 999


@needs_posix
def test_a_timeout_during_a_compile_leaves_other_threads_free_to_compile():
    script = """
        import faulthandler, signal
        from concurrent.futures import ThreadPoolExecutor
        from numba.core.event import install_listener
        from gpuclust_kernels.numba_backend.compiling import BeforeEach, kernel
        faulthandler.dump_traceback_later(60, exit=True)

        def time_out(*_):
            raise TimeoutError
        signal.signal(signal.SIGALRM, time_out)
        first, second = kernel(lambda x: x + 1), kernel(lambda x: x + 2)
        alarms = [signal.SIGALRM]
        ring = BeforeEach(lambda: alarms and signal.raise_signal(alarms.pop()))
        try:
            with install_listener("numba:llvm_lock", ring):
                first(1)
        except TimeoutError:
            print(ThreadPoolExecutor().submit(second, 1).result())
    """
    assert run(script).stdout == "3\n"


@needs_posix
@pytest.mark.parametrize("compiler", ["MainThread", "gpuclust"])
def test_ctrl_c_ends_the_compile_of_a_loop_that_two_threads_need(compiler):
    script = f"""
        import faulthandler, signal
        from threading import Barrier, Event, current_thread, main_thread
        from numba.core.event import install_listener
        from gpuclust_kernels.numba_backend.compiling import BeforeEach, kernel
        from gpuclust_kernels.runtime import run_tasks, threads
        faulthandler.dump_traceback_later(60, exit=True)

        loop, both, begun, stopping = kernel(lambda x: x + 1), Barrier(2), Event(), Event()
        cancel = threads.Errand.cancel
        threads.Errand.cancel = lambda errand: (stopping.set(), cancel(errand))

        def interrupt_once(*_):
            signal.signal(signal.SIGINT, lambda *_: None)
            raise KeyboardInterrupt
        signal.signal(signal.SIGINT, interrupt_once)

        def press():
            begun.set()
            while not stopping.wait(0.1):
                signal.pthread_kill(main_thread().ident, signal.SIGINT)
                if current_thread() is main_thread():
                    return

        def work(task):
            both.wait()
            if current_thread().name != {compiler!r}:
                (begun if current_thread() is main_thread() else stopping).wait()
            return loop(task)

        with gpuclust.thread_limit(2), install_listener("numba:run_pass", BeforeEach(press)):
            try:
                run_tasks(work, [1, 2])
            except KeyboardInterrupt:
                print(len(loop.signatures), run_tasks(work, [1, 2]))
    """
    assert run(script).stdout == "0 [2, 3]\n"


def test_helpers_ask_the_caller_before_they_compile():
    script = """
        from threading import Barrier, current_thread, main_thread
        from gpuclust_kernels.numba_backend.compiling import kernel
        from gpuclust_kernels.runtime import run_tasks, threads

        loop, both = kernel(lambda x: x + 1), Barrier(2)
        def work(task):
            both.wait()
            return current_thread() is main_thread() or loop(task)

        threads.compile_check.set(lambda: 1 / 0)
        try:
            with gpuclust.thread_limit(2):
                run_tasks(work, [1, 2])
        except ZeroDivisionError:
            print(len(loop.signatures))
    """
    assert run(script).stdout == "0\n"
