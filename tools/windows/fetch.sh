#!/bin/sh
# Fetches what conda.txt and debian.txt list into the current folder, as conda/ and source/NAME/.
set -eu
here=$(dirname "$0")
rows() { grep -v '^#' "$here/$1"; }

if ! command -v micromamba >/dev/null; then
    echo "The Windows build fetches its libraries with micromamba. Please install that." >&2
    exit 1
fi
rm -rf apt conda licenses source
mkdir licenses
cp /usr/share/doc/fonts-dejavu-core/copyright licenses/dejavu.txt
cp /usr/share/doc/libfreetype6/copyright licenses/freetype.txt
cp /usr/share/doc/mingw-w64-common/copyright licenses/mingw-w64.txt
CONDA_OVERRIDE_WIN=10 micromamba create --quiet --yes --prefix "$PWD/conda" --platform win-64 \
    --override-channels --channel conda-forge --no-deps --always-copy $(rows conda.txt | cut -d' ' -f1)
rows conda.txt | while read -r package sum; do
    record=conda/conda-meta/$(echo "$package" | tr = -).json
    grep -q "\"sha256\": \"$sum\"" "$record" ||
        { echo "$package has another checksum than conda.txt gives" >&2; exit 1; }
    texts=$(sed -n 's/.*"extracted_package_dir": "\(.*\)".*/\1/p' "$record")/info/licenses
    [ ! -d "$texts" ] || cp -r "$texts" "licenses/${package%%=*}"
done

# apt gets lists of its own, from this machine's mirror, so the system's settings stay as they are.
release=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' "Release: $release" \
    'Component: main' | head -n 1)
mkdir -p apt/lists/partial apt/parts source
rows debian.txt | sed "s|.*/\([a-z]*\) .*|deb-src ${mirror:?this needs Debian} \1 main|" | sort -u >apt/sources.list
apt="apt-get -qq -o Acquire::Retries=3
     -o Dir::Etc::SourceList=$PWD/apt/sources.list -o Dir::Etc::SourceParts=$PWD/apt/parts
     -o Dir::State::Lists=$PWD/apt/lists -o Dir::Cache=$PWD/apt -o APT::Sandbox::User=$(id -un)"
$apt update --error-on=any
cd source
rows debian.txt | while read -r package sum; do
    name=${package%/*}
    $apt source --download-only "$package" >/dev/null
    sha256sum "$name"_*.orig.tar.* | grep -q "^$sum " ||
        { echo "$package has another checksum than debian.txt gives" >&2; exit 1; }
    dpkg-source --no-check --extract "$name"_*.dsc "$name" >/dev/null
    cp "$name/debian/copyright" "../licenses/$name.txt"
done
