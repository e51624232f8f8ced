# shellcheck shell=bash
# Installs what the deployment checks need, from Debian and conda-forge, and says what it installs.

tools=${XDG_CACHE_HOME:-$HOME/.cache}/weft/tools
PATH=$tools/bin:$PATH

as_root() {
    if [ "$(id -u)" -eq 0 ]; then "$@"; else sudo "$@"; fi
}

# need_debian PACKAGE...
need_debian() {
    local package missing=()
    for package in "$@"; do
        dpkg-query -W -f '${Status}' "$package" 2> /dev/null | grep -q 'ok installed' || missing+=("$package")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    echo "Installing from Debian: ${missing[*]}"
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" > /dev/null
}

# need_unpacked PROGRAM PACKAGE: takes one program out of a Debian package whose installation would start a server.
need_unpacked() {
    command -v "$1" > /dev/null && return
    echo "Unpacking $1 from Debian's $2 into $tools"
    as_root apt-get update -qq
    mkdir -p "$tools/bin"
    (
        cd "$tools" || exit
        apt-get download -qq -o APT::Sandbox::User="$(id -un)" "$2"
        dpkg-deb --fsys-tarfile "$2"_*.deb | tar -x -C bin --strip-components 3 "./usr/bin/$1"
        rm "$2"_*.deb
    )
}

# need_conda PROGRAM PACKAGE: Debian has neither Helm nor Kubernetes.
need_conda() {
    PATH=$tools/$2/bin:$PATH
    command -v "$1" > /dev/null && return
    local installer
    installer=$(type -P micromamba mamba conda | head -n 1) || true
    if [ -z "$installer" ]; then
        echo "$1 is missing; put it on the PATH, or install micromamba or conda so that it can be fetched" >&2
        return 1
    fi
    echo "Installing $2 from conda-forge into $tools"
    "$installer" create -y -q -p "$tools/$2" --override-channels -c conda-forge "$2" > /dev/null
}

# The console's tests and checks need Node.js 20, which Debian 12 lacks.
need_node_modules() {
    node -e 'process.exit(parseInt(process.versions.node) < 20 ? 1 : 0)' 2> /dev/null || {
        need_conda "$tools/nodejs/bin/node" nodejs || return
    }
    [ console/node_modules/.package-lock.json -nt console/package-lock.json ] && return
    echo "Installing the console's test tools from npm"
    (cd console && npm ci --silent --ignore-scripts)
}

# need_etcd_of SUITE: puts the etcd of another Debian release first on the PATH.
need_etcd_of() {
    local folder=$tools/etcd-$1
    PATH=$folder/usr/bin:$PATH
    [ -x "$folder/usr/bin/etcdctl" ] && return
    echo "Unpacking etcd from Debian $1 into $folder"
    mkdir -p "$folder/lists/partial"
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] http://deb.debian.org/debian $1 main" > "$folder/sources.list"
    local apt=(apt-get -qq -o "Dir::Etc::SourceList=$folder/sources.list" -o Dir::Etc::SourceParts=/dev/null
        -o "Dir::State::Lists=$folder/lists" -o "Dir::Cache=$folder" -o "APT::Sandbox::User=$(id -un)")
    (
        cd "$folder" && "${apt[@]}" update && "${apt[@]}" download "etcd-server/$1" "etcd-client/$1" || exit
        for package in ./*.deb; do dpkg-deb --extract "$package" .; done
        rm -r ./*.deb lists
    )
}
