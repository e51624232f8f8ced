# shellcheck shell=bash
# Assembles and boots an emulated Linux guest. Source it from the repository's root, on Debian 12 on x86-64.
#
# QEMU, the kernel, its headers and busybox are unpacked under target/guest, and never installed: installing Debian's
# QEMU would remove a newer qemu-utils.

# shellcheck source=deploy/tools.sh
. deploy/tools.sh
PATH=$PATH:/usr/sbin:/sbin
unpacked=$PWD/target/guest/tools

unpack_tools() {
    local release missing
    as_root apt-get update -qq
    release=$(apt-cache depends linux-image-amd64 | sed -n 's/.*Depends: linux-image-\(.*\)-amd64$/\1/p')
    mapfile -t missing < <(apt-get --simulate --no-install-recommends install qemu-system-x86 |
        awk '/^Inst/ { print $2 }')
    echo "Unpacking Linux $release, QEMU and busybox from Debian into $unpacked"
    rm -rf "$unpacked.partial"
    mkdir -p "$unpacked.partial"
    (
        cd "$unpacked.partial" || exit
        apt-get download -qq -o Acquire::Retries=3 -o APT::Sandbox::User="$(id -un)" "linux-image-$release-amd64" \
            "linux-headers-$release"-{amd64,common} "linux-kbuild-${release%.*}" busybox-static \
            qemu-system-{x86,common,data} seabios "${missing[@]}"
        for package in *.deb; do
            dpkg-deb --extract "$package" .
        done
        rm ./*.deb
        # The headers expect to be installed.
        # shellcheck disable=SC2016
        sed -i 's|^include /usr/src/|include $(dir $(lastword $(MAKEFILE_LIST)))../|' \
            usr/src/linux-headers-*-amd64/Makefile
    )
    mv "$unpacked.partial" "$unpacked"
}

# new_guest MAIN: starts an empty guest in $root, which will run the script MAIN and power off.
new_guest() {
    [[ -d $unpacked ]] || unpack_tools
    work=$(mktemp -d)
    trap 'rm -r "$work"' EXIT
    root=$work/root
    mkdir -p "$root"/{bin,dev,modules,proc,run,sys,tmp,var}
    ln -s /run "$root/var/run"
    cp "$unpacked/bin/busybox" "$root/bin/"
    install tests/guest/init "$root/init"
    install "$1" "$root/main"
}

# add FILE [PATH]: copies a program or a library into the guest, with the libraries that it needs.
add() {
    local library
    install -D "$1" "$root/${2:-$1}"
    for library in $(ldd "$1" 2> /dev/null | grep -o '/[^ ]*'); do
        [[ -e $root/$library ]] || install -D "$library" "$root/$library"
    done
}

# add_programs NAME...
add_programs() {
    local name
    for name in "$@"; do
        add "$(command -v "$name" || echo "$name")" "usr/bin/$name"
    done
}

# add_modules NAME...: the guest loads modules in the order in which they were added.
add_modules() {
    local name
    for name in "$@"; do
        add_module_file "$(find "$unpacked/lib/modules" -name "$name.ko")"
    done
}

add_module_file() {
    cp "$1" "$root/modules/"
    basename "$1" >> "$root/modules/order"
}

# build_module FOLDER: compiles a kernel module from its sources, and adds it.
build_module() {
    cp -r "$1" "$work/module"
    MAKEFLAGS='' make --silent -C "$unpacked"/usr/src/linux-headers-*-amd64 M="$work/module" W=1 \
        CONFIG_DEBUG_INFO_BTF_MODULES= modules
    add_module_file "$work"/module/*.ko
}

# boot SECONDS [QEMU_ARGUMENT]...: fails unless the guest's main script succeeds within that time.
boot() {
    chmod -R a+rX "$root"
    (cd "$root" && find . | "$unpacked/bin/busybox" cpio -o -H newc > "$work/initramfs" 2> /dev/null)
    local options=(console=ttyS0 quiet panic=-1 oops=panic panic_on_warn=1)
    # These save time. With fixed addresses, QEMU translates a program once, however often it runs.
    options+=(norandmaps mitigations=off cryptomgr.notests debugfs=off)
    LD_LIBRARY_PATH=$unpacked/usr/lib/x86_64-linux-gnu:$unpacked/lib/x86_64-linux-gnu \
        QEMU_MODULE_DIR=$unpacked/usr/lib/x86_64-linux-gnu/qemu \
        timeout --foreground "$1" "$unpacked/usr/bin/qemu-system-x86_64" \
        -L "$unpacked/usr/share/qemu" -L "$unpacked/usr/share/seabios" \
        -accel tcg -nic none -vga none -display none -serial stdio -no-reboot "${@:2}" \
        -kernel "$unpacked"/boot/vmlinuz-* -initrd "$work/initramfs" \
        -append "${options[*]}" \
        < /dev/null | sed --unbuffered 's/\r$//' | tee "$work/console"
    grep -qx 'The guest succeeded.' "$work/console"
}
