"""A real two-node Slurm, for use inside a loopback-only network namespace."""

import contextlib
import os
import re
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import psutil

from tests.conftest import ROOT
from tests.loopback import wait_for

CONFIGURATION = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge.sock,cred_expire=5
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/%n
SlurmctldPidFile={folder}/ctld.pid
SlurmdPidFile={folder}/%n.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1,batch_sched_delay=0
GresTypes=gpu
NodeName=n1 NodeHostname=localhost NodeAddr=127.0.0.1 Port=17001 CPUs=2 Gres=gpu:2
NodeName=n2 NodeHostname=localhost NodeAddr=127.0.0.1 Port=17002 CPUs=2 Gres=gpu:2
PartitionName=p Nodes=ALL Default=YES State=UP
"""


def output(*line):
    return subprocess.run(line, capture_output=True, text=True, timeout=120).stdout.strip()


@contextlib.contextmanager
def slurm():
    assert list(psutil.net_if_addrs()) == ["lo"]
    # Name lookup fails on a machine whose only address is 127.0.0.1.
    subprocess.run(["ip", "addr", "add", "127.0.0.2/8", "dev", "lo"], check=True)
    folder = Path(tempfile.mkdtemp(prefix="slurm", dir="/tmp"))
    host = socket.gethostname().partition(".")[0]
    (folder / "slurm.conf").write_text(CONFIGURATION.format(host=host, folder=folder))
    (folder / "gres.conf").write_text(
        "Name=gpu File=/dev/null\nName=gpu File=/dev/zero\n"
    )  # Stand-ins.
    os.environ["SLURM_CONF"] = str(folder / "slurm.conf")
    subprocess.run(["mungekey", "-c", "-k", folder / "key"], check=True)
    files = {"key-file": "key", "socket": "munge.sock", "pid-file": "pid", "seed-file": "seed"}
    munge = ["munged", "-F", "-f", *(f"--{key}={folder / name}" for key, name in files.items())]
    daemons = []
    with open("slurm.log", "w") as log:  # noqa: PTH123
        try:
            daemons.append(subprocess.Popen(munge, stdout=log, stderr=log))
            wait_for((folder / "munge.sock").exists)
            for line in ("slurmctld -D -c", "slurmd -D -N n1", "slurmd -D -N n2"):
                daemons.append(subprocess.Popen(line.split(), stdout=log, stderr=log))
            wait_for(lambda: output("sinfo", "-h", "-o", "%D %t") == "2 idle")
            yield
        finally:
            output("scancel", "--partition=p")
            with contextlib.suppress(AssertionError):
                wait_for(lambda: not output("squeue", "-h"), 60)
            for daemon in reversed(daemons):
                daemon.terminate()
                daemon.wait()
            shutil.rmtree(folder)


def submit(script, options, *arguments):
    """The number of a new job."""
    return output("sbatch", "--parsable", *options.split(), ROOT / "slurm" / script, *arguments)


def wait_until_ended(job, state="COMPLETED"):
    """The logs of a job or of an array, once it has ended in this state."""
    wait_for(lambda: not output("squeue", "-h", "-j", job), 400)
    log = "".join(path.read_text() for path in Path().glob(f"slurm-{job}[._]*out"))
    assert set(re.findall(r"JobState=(\w+)", output("scontrol", "show", "job", job))) == {state}, (
        log
    )
    return log


def processes_of(job):
    """Those of a running job on the first node."""
    listing = output("env", "SLURMD_NODENAME=n1", "scontrol", "listpids", job)
    return [psutil.Process(int(line.split()[0])) for line in listing.splitlines()[1:]]
