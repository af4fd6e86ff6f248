#!/usr/bin/env bash
# A clean Debian in a folder, with the users root and tester, who may use sudo. Run it as root.
#   debian_root.sh make FOLDER 12|13
#   debian_root.sh run FOLDER USER SCRIPT
set -euo pipefail
root=$(realpath -m "$2")

make_root() {
  local -A codenames=([12]=bookworm [13]=trixie)
  rm -rf --one-file-system "$root"
  mkdir -p "$root"
  debootstrap --variant=minbase --include=ca-certificates,git,sudo "${codenames[$1]}" "$root" >/dev/null

  # It reaches packages in the way that this system does.
  cp /etc/hosts /etc/resolv.conf "$root/etc"
  apt-config dump Acquire::http Acquire::https Acquire::Check-Date Acquire::Check-Valid-Until \
    >"$root/etc/apt/apt.conf.d/90host"
  cp -rT /usr/local/share/ca-certificates "$root/usr/local/share/ca-certificates"
  chroot "$root" update-ca-certificates >/dev/null
  ! command -v micromamba >/dev/null || cp "$(command -v micromamba)" "$root/usr/local/bin"

  # It shares this system's ports, so its packages must not start their services.
  printf '#!/bin/sh\nexit 101\n' | install /dev/stdin "$root/usr/sbin/policy-rc.d"
  chroot "$root" useradd --create-home --shell /bin/bash tester
  echo 'tester ALL=(ALL) NOPASSWD: ALL' >"$root/etc/sudoers.d/tester"
}

# The mounts and processes are in namespaces of their own, which end with the script. In a plain
# chroot, Chromium could not set up its sandbox.
run_in_root() {
  local certificates=/etc/ssl/certs/ca-certificates.crt
  # shellcheck disable=SC2016
  unshare --mount --pid --kill-child sh -ec '
    mount --bind "$0" "$0"
    mount --rbind /dev "$0/dev"
    mount --rbind /sys "$0/sys"
    mount -t proc proc "$0/proc"
    cd "$0"
    pivot_root . mnt
    umount --lazy /mnt
    exec "$@"' "$root" \
    runuser --login "$1" --command "set -e
      export LANG=C.UTF-8 SSL_CERT_FILE=$certificates NODE_EXTRA_CA_CERTS=$certificates
      $2"
}

case $1 in
  make) make_root "$3" ;;
  run) run_in_root "$3" "$4" ;;
  *) sed -n '2,4s/^# //p' "$0" >&2 && exit 2 ;;
esac
