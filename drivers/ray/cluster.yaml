# A Ray cluster on machines that you reach by ssh. Fill in the addresses and the user, and from the
# repository's root:
#
#   ./with-env ray get-auth-token --generate
#   ./with-env ray up drivers/ray/cluster.yaml
#   ./with-env ray dashboard drivers/ray/cluster.yaml     # a tunnel to the job server
#   ./with-env drivers/ray/submit my.toml --out runs/a
cluster_name: multiscale-hpc
provider:
  type: local
  head_ip: 192.0.2.1
  worker_ips: [192.0.2.2, 192.0.2.3]
auth:
  ssh_user: USER

file_mounts:
  ~/multiscale-hpc/source: .
  ~/.ray/auth_token: ~/.ray/auth_token
rsync_exclude: [.git, .venv, runs]
setup_commands:
  - ~/multiscale-hpc/source/with-env hpc doctor

# Ray's own defaults begin with `ray stop`, which would end everyone's Ray on a shared machine.
head_start_ray_commands:
  - >-
    RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=off
    ~/multiscale-hpc/source/with-env ray start --head --port=6379
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - >-
    RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=off
    ~/multiscale-hpc/source/with-env ray start --address=$RAY_HEAD_IP:6379
