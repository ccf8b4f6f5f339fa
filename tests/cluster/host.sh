#!/usr/bin/env bash
# Boots one host of the test cluster, with its own network, processes and /run/local.
# Usage, on the login node: host.sh node1|node2|laptop
set -euo pipefail
host=$1

if [ "${2-}" != inside ]; then
  ip link delete "to-$host" 2>/dev/null || true
  unshare --net --uts --ipc --mount --pid --fork --kill-child --mount-proc bash "$0" "$host" inside &
  until first=$(pgrep --parent $!); do sleep 0.05; done
  ip link add "to-$host" type veth peer name eth0 netns "$first"
  if [ "$host" = laptop ]; then
    ip address add 192.0.2.1/24 dev to-laptop
  else
    ip link set "to-$host" master cluster
  fi
  ip link set "to-$host" up
  echo "$first" >"/run/hosts/$host"
  wait
  exit
fi

hostname "$host"
mount -t tmpfs none /run/local
mount -t tmpfs none /dev/shm
echo 1 >/proc/sys/net/ipv6/conf/default/disable_ipv6 || true
until ip link show eth0 &>/dev/null; do sleep 0.05; done
ip link set lo up
ip link set eth0 up
if [ "$host" = laptop ]; then
  ip address add 192.0.2.2/24 dev eth0
  exec sleep infinity
fi
ip address add "10.7.0.1${host#node}/24" dev eth0

# Whatever is sent to any other address ends in this interface, which counts it.
ip link add outside type veth peer name nowhere
ip link set nowhere up
ip link set outside up arp off
ip route add default dev outside

/usr/sbin/sshd -f /run/etc/sshd_config
slurmd -D -N "$host" 2>/dev/null &
wait
