#!/usr/bin/env bash
# As root: runs the README's commands on the last commit, in a new minimal Debian 12 that has no
# compiler and none of the dependencies. DEBIAN_MIRROR names another mirror.
set -euo pipefail
cd "$(dirname "$0")/../.."
((EUID == 0)) || { echo "fresh: this makes a chroot, so it needs root" >&2 && exit 1; }
system=$PWD/build/fresh
rm -rf --one-file-system "$system"
mkdir -p "$system/reel"
debootstrap --variant=minbase bookworm "$system" ${DEBIAN_MIRROR:+"$DEBIAN_MIRROR"} > /dev/null
cp /etc/hosts "$system/etc"
git archive HEAD | tar --extract --directory "$system/reel"

# The mounts end with their namespace.
# shellcheck disable=SC2016 # The inner shell expands it.
unshare --mount bash -ec '
  for folder in dev proc sys; do mount --rbind "/$folder" "$0/$folder"; done
  exec env -i HOME=/root PATH=/usr/sbin:/usr/bin chroot "$0" \
    bash -ec "cd /reel && ./dev train && ./dev test"' "$system"
echo "fresh: both commands passed"
