# shellcheck shell=bash
# package                     Builds a .deb in build/, and prints its path
need build package
build release deltaqd deltaq
scripts/make_deb.sh build build
