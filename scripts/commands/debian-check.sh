# shellcheck shell=bash
# debian-check 12|13 [--sudo] Runs the README's commands in a clean Debian, and installs the .deb in another
if [[ ! $* =~ ^1[23](' --sudo')?$ ]]; then
  echo "usage: ./dev debian-check 12|13 [--sudo]" >&2
  exit 2
fi
need debian-check
user=$([[ ${2:-} ]] && echo tester || echo root)
builds=build/debian/$1-builds
installs=build/debian/$1-installs

as_root scripts/debian_root.sh make "$builds" "$1"
# The last commit is what gets tested.
git bundle create --quiet - HEAD | as_root tee "$builds/srv/deltaq.bundle" >/dev/null
as_root rm -rf --one-file-system "$installs"
as_root cp -a "$builds" "$installs"

# run_in ROOT USER SCRIPT
run_in() {
  as_root scripts/debian_root.sh run "$@"
}

run_in "$builds" "$user" "git -c advice.detachedHead=false clone --quiet /srv/deltaq.bundle deltaq && cd deltaq
  time ./dev demo
  time ./dev test
  cp \$(./dev package) /tmp/deltaq.deb"

# This root has no libraries but those that the package asks for. The demo also calls sqlite3.
as_root cp "$builds/tmp/deltaq.deb" "$installs/srv"
run_in "$installs" "$user" "sudo apt-get update -qq
  sudo DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends /srv/deltaq.deb sqlite3
  git -c advice.detachedHead=false clone --quiet /srv/deltaq.bundle deltaq && cd deltaq
  DELTAQ_BIN=/usr/bin ./dev demo
  sudo apt-get purge -y -qq deltaq"
echo "Debian $1 has passed, as $user."
