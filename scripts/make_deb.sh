#!/usr/bin/env bash
# make_deb.sh BUILD_DIR OUT_DIR: packs a finished build, and prints the .deb's path.
set -euo pipefail
umask 022
build_dir=$(realpath "$1")
out_dir=$(realpath "$2")
debian=$(realpath "$(dirname "$0")/../deploy/debian")

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
root=debian/deltaq

DESTDIR=$work/$root cmake --install "$build_dir" --prefix /usr --strip >/dev/null
install -D -m 644 -t $root/etc/deltaq $root/usr/share/deltaq/deltaqd.toml
install -d $root/etc/deltaq/{load,extract,pipeline}
install -D -t $root/DEBIAN "$debian"/{postinst,prerm,postrm}
# deltaqd contains RocksDB.
rocksdb=$(dpkg-query -W -f '${source:Package} (= ${source:Version})' librocksdb-dev)
cat >$root/usr/share/doc/deltaq/copyright.rocksdb <<'END'
deltaqd contains RocksDB (https://rocksdb.org), copyright Facebook, Inc. and the LevelDB Authors.
It is used under the Apache License 2.0, whose text is in /usr/share/common-licenses/Apache-2.0.
END
echo /etc/deltaq/deltaqd.toml >$root/DEBIAN/conffiles
(cd $root && find usr -type f -exec md5sum {} + >DEBIAN/md5sums)

# dpkg-shlibdeps wants this file to exist, and needs nothing from it.
touch debian/control
libraries=$(dpkg-shlibdeps -O $root/usr/bin/*)
version=$($root/usr/bin/deltaqd --version)
sed -e "s/@VERSION@/${version#deltaqd }/" \
  -e "s/@ARCHITECTURE@/$(dpkg --print-architecture)/" \
  -e "s/@ROCKSDB@/$rocksdb/" \
  -e "s/@SIZE@/$(du -sk $root | cut -f 1)/" \
  -e "s/@LIBRARIES@/${libraries#shlibs:Depends=}/" "$debian/control" >$root/DEBIAN/control

deb=$out_dir/deltaq_${version#deltaqd }_$(dpkg --print-architecture).deb
dpkg-deb --root-owner-group -Zzstd --build $root "$deb" >/dev/null
echo "$deb"
