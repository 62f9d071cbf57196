#!/usr/bin/env bash
# Runs cpu_simd's tests with AVX-512, on a Skylake-X that Bochs emulates.
#
#   tests/cpu_simd/avx512.sh BUILD_FOLDER
#
# It is for x86-64 machines without AVX-512, which qemu lacks too. The folder must have been through
# `make check`. It needs Debian's bochs, bochs-term, bochsbios, vgabios, isolinux, syslinux-common,
# genisoimage, busybox-static and cpio, and fetches a kernel without installing it.
set -euo pipefail
build=$(cd "$1" && pwd)
work=$build/bochs
mkdir -p "$work/disc"
cd "$work"

if [ ! -e disc/linux ]; then
    kernel=$(apt-cache depends linux-image-cloud-amd64 | awk '/Depends/ { print $2; exit }')
    apt-get -qq -o APT::Sandbox::User="$(id -un)" download "$kernel"
    dpkg-deb --fsys-tarfile "$kernel"_*.deb | tar -xO --wildcards './boot/vmlinuz*' >disc/linux
fi

# The tests know the build folder by its path, so everything keeps its place.
tests=("$build"/tests/cpu_simd/.libs/test_*)
graft=$build/tools/.libs/graft
export LD_LIBRARY_PATH=$build/core/.libs
rm -rf root
mkdir -p root/{bin,proc,tmp}
cp "$(command -v busybox)" root/bin/
{
    printf '%s\n' "${tests[@]}" "$graft" "$build"/core/.libs/graft/cpu_*.so
    ldd "${tests[0]}" "$graft" | grep -o '/[^ ]* (' | cut -d' ' -f1 | sort -u
} | xargs -d '\n' cp --parents --dereference -t root
cat >root/init <<END
#!/bin/busybox sh
/bin/busybox mount -t proc proc /proc
export LD_LIBRARY_PATH=$LD_LIBRARY_PATH GRAFT_TEST_ONE_ISA=1 CK_TIMEOUT_MULTIPLIER=100
$graft plugins
for test in ${tests[*]}; do \$test; done
/bin/busybox sleep 1
/bin/busybox poweroff -f
END
chmod +x root/init
(cd root && find . | cpio --quiet -o -H newc) >disc/initrd

cp /usr/lib/ISOLINUX/isolinux.bin /usr/lib/syslinux/modules/bios/ldlinux.c32 disc/
# Bochs gives a size for the compact register state that Linux rejects.
echo "DEFAULT linux initrd=initrd console=ttyS0 quiet mitigations=off clearcpuid=xsaves,xsavec" \
    >disc/isolinux.cfg
genisoimage -quiet -o disc.iso -b isolinux.bin -no-emul-boot -boot-load-size 4 -boot-info-table disc
cat >bochsrc <<END
megs: 512
cpu: model=corei7_skylake_x, ips=200000000
display_library: term
ata0-master: type=cdrom, path=disc.iso, status=inserted
boot: cdrom
com1: enabled=1, mode=file, dev=console.log
speaker: enabled=0
sound: driver=dummy
panic: action=fatal
log: bochs.log
END
rm -f console.log
echo continue >debugger
TERM=vt100 script -qec "bochs -q -f bochsrc -rc debugger" /dev/null >screen.log || true

cat console.log
# Bochs 2.7 rounds f16 ties away from even (1 + 2^-11 becomes 0x3c01), so it cannot judge the one
# test that asks for exact halves.
grep -q "cpu_simd.*avx512" console.log && [ "$(grep -c '%: Checks' console.log)" = ${#tests[@]} ] &&
    ! grep ':[FE]:' console.log | grep -v ':chains_of_any_length_fuse:'
