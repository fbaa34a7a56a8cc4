#!/bin/bash
# A pool job on a Ray cluster across the allocation. It requeues itself before its time limit.
#
#   ./with-env sbatch --nodes=4 --cpus-per-task=64 slurm/ray.sbatch my.toml [options of hpc run]
#
#SBATCH --job-name=hpc-ray
#SBATCH --ntasks-per-node=1
#SBATCH --time=04:00:00
#SBATCH --signal=B:USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append
set -eu

# The folder is short because Ray's sockets lie below it. It is also the daemons' home, where an
# empty ray_bootstrap_config.yaml keeps Ray from probing the metadata addresses of cloud providers.
folder=$(mktemp -u /tmp/rayXXXXXX)
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex())')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=off
export RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S=0
export PYTHONUSERBASE=${PYTHONUSERBASE:-$HOME/.local}
cpus=${SLURM_CPUS_PER_TASK:-$SLURM_CPUS_ON_NODE}
mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
steps=()

everywhere() { srun --mpi=none --overlap --ntasks="${#nodes[@]}" "$@"; }

# Ports of 0 are chosen freely, so that jobs which share a node do not collide.
start_ray() {
    local node=$1 host address
    shift
    host=$(scontrol show node "$node" | grep -oP 'NodeAddr=\K\S+')
    address=$(python -c 'import socket, sys; print(socket.gethostbyname(sys.argv[1]))' "$host")
    srun --mpi=none --overlap --nodelist="$node" --nodes=1 --ntasks=1 --cpus-per-task="$cpus" \
        env HOME="$folder" ray start --block --num-cpus="$cpus" --node-ip-address="$address" \
        --min-worker-port=0 --max-worker-port=0 --dashboard-agent-listen-port=0 \
        --object-store-memory=2000000000 "$@" >/dev/null &
    steps+=($!)
}

wait_until() {
    local deadline=$((SECONDS + 300))
    until "$@"; do
        if ((SECONDS > deadline)) || (($(jobs -pr | wc -l) < ${#steps[@]})); then
            echo "Ray did not start on every node." >&2
            exit 1
        fi
        sleep 0.5
    done
}

all_joined() {
    python -c 'import ray, sys; ray.init(logging_level="ERROR")
sys.exit(len(ray.nodes()) < int(sys.argv[1]))' "${#nodes[@]}"
}

# `ray stop` would end every Ray on the node. Ending our own steps ends ours alone.
stop_ray() {
    trap - EXIT
    echo "Stopping Ray; Slurm will report its steps as killed." >&2
    kill "${steps[@]}" 2>/dev/null || true
    wait
    everywhere rm -rf "$folder"
}

trap stop_ray EXIT
everywhere sh -c 'umask 077; mkdir -p "$0" && test -O "$0" &&
    echo {} >"$0/ray_bootstrap_config.yaml"' "$folder"
start_ray "${nodes[0]}" --head --port=0 --include-dashboard=false --temp-dir="$folder"
wait_until test -s "$folder/ray_current_cluster"
RAY_ADDRESS=$(<"$folder/ray_current_cluster")
export RAY_ADDRESS
for node in "${nodes[@]:1}"; do
    start_ray "$node" --address="$RAY_ADDRESS"
done
wait_until all_joined

hpc run --out "runs/job-$SLURM_JOB_ID" --resume "$@" &
driver=$!
trap 'kill -USR1 "$driver"' USR1
# A signal interrupts `wait`, so the driver's own status is asked for once it has gone.
while kill -0 "$driver" 2>/dev/null; do wait "$driver" || true; done
status=0
wait "$driver" || status=$?
stop_ray
if ((status == 75)); then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
