import signal

from hpc.runtime.signals import on_stop_signals


def test_a_signal_reaches_every_open_block_and_no_closed_one():
    heard, before = [], signal.getsignal(signal.SIGUSR1)
    with on_stop_signals(lambda: heard.append("outer")):
        with on_stop_signals(lambda: heard.append("inner")):
            signal.raise_signal(signal.SIGUSR1)
        signal.raise_signal(signal.SIGUSR1)
    assert heard == ["outer", "inner", "outer"]
    assert signal.getsignal(signal.SIGUSR1) == before
