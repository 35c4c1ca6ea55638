# Installs what is missing and builds. Sourced by the other scripts, from the root of the checkout.
#
# On Debian and Ubuntu, as root or with sudo, it uses their packages. Elsewhere, or with MOECARLO_SETUP=conda, it makes
# a conda-forge environment in .env. With MOECARLO_SETUP=none it installs nothing.

debian_build="g++ cmake make ninja-build pkg-config libboost-dev libtbb-dev libeigen3-dev libhdf5-dev libhwy-dev libcli11-dev
  libfmt-dev libtomlplusplus-dev nlohmann-json3-dev libyaml-cpp-dev libzip-dev zlib1g-dev libxxhash-dev python3"
debian_build_dev="$debian_build doctest-dev libbenchmark-dev python3-dev pybind11-dev"
debian_demo="$debian_build python3-h5netcdf python3-h5py python3-matplotlib python3-pandas python3-plotly
  python3-xarray"
debian_test="$debian_demo $debian_build_dev git python3-pytest python3-pytest-xdist python3-netcdf4
  python3-yaml python3-nbclient python3-nbformat python3-ipykernel python3-pip python3-setuptools python3-wheel
  python3-scipy chromium chromium-driver python3-selenium poppler-utils man-db zsh"
debian_bench="$debian_demo libbenchmark-dev python3-dev pybind11-dev python3-torch time"
conda_demo=""
conda_build_dev="doctest benchmark pybind11"
conda_test="$conda_build_dev git pytest pytest-xdist netcdf4 pyyaml nbclient nbformat ipykernel pip setuptools scipy"
conda_bench="benchmark pybind11 pytorch-cpu time"

jobs=$(getconf _NPROCESSORS_ONLN)

say() { printf '== %s\n' "$*" >&2; }

# Fails if packages are missing and cannot be installed.
install_debian() {
  local package missing=() as_root=()
  command -v dpkg-query >/dev/null && command -v apt-get >/dev/null || return 1
  for package in "$@"; do
    [[ $(dpkg-query -W -f='${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  say "Installing Debian packages: ${missing[*]}"
  if ((EUID != 0)); then
    command -v sudo >/dev/null && { sudo -n true 2>/dev/null || { [[ -t 0 ]] && sudo -v; }; } || return 1
    as_root=(sudo)
  fi
  "${as_root[@]}" apt-get update -qq >&2 &&
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" \
      >/dev/null
}

conda_tool() {
  command -v micromamba || command -v mamba || command -v conda ||
    { say "This needs micromamba, mamba or conda on the PATH; for the libraries, apt-get with root will do too."; return 1; }
}

install_conda() {
  local tool package missing=()
  if [[ ! -d .env/conda-meta || environment.yml -nt .env/conda-meta/history ]]; then
    missing=($(sed -n '/^dependencies:/,$s/^  - //p' environment.yml))
  fi
  for package in "$@"; do
    compgen -G ".env/conda-meta/$package-[0-9]*.json" >/dev/null || missing+=("$package")
  done
  if ((${#missing[@]})); then
    tool=$(conda_tool)
    say "Installing conda-forge packages in .env: ${missing[*]}"
    "$tool" "$([[ -d .env/conda-meta ]] && echo install || echo create)" -y -q -p "$PWD/.env" --override-channels \
      -c conda-forge "${missing[@]}" >&2
    touch .env/conda-meta/history
  fi
  export CONDA_PREFIX=$PWD/.env PATH=$PWD/.env/bin:$PATH CMAKE_PREFIX_PATH=$PWD/.env
  local script
  set +u
  for script in .env/etc/conda/activate.d/*.sh; do [[ ! -f $script ]] || source "$script" >/dev/null; done
  set -u
}

# tools_from_conda FOLDER PACKAGE...: an environment apart, for tools that Debian lacks.
tools_from_conda() {
  local folder=$1
  shift
  [[ $(cat "$folder/.packages" 2>/dev/null) != "$*" ]] || return 0
  say "Installing conda-forge packages in $folder: $*"
  "$(conda_tool)" create -y -q -p "$PWD/$folder" --override-channels -c conda-forge "$@" >&2
  echo "$*" >"$folder/.packages"
}

# set_up demo|build_dev|test|bench: also sets MOECARLO_PYTHON and PYTHONPATH.
set_up() {
  local debian=debian_$1 conda=conda_$1 how=${MOECARLO_SETUP:-}
  # A build folder must stay with the libraries that it was made with.
  [[ -n $how || ! -d .env/conda-meta ]] || how=conda
  if [[ $how == none ]]; then
    export MOECARLO_PYTHON=${MOECARLO_PYTHON:-python3}
  elif [[ $how != conda ]] && install_debian ${!debian}; then
    # Debian's Python packages serve its own interpreter, which may not be the first on the PATH.
    export MOECARLO_PYTHON=/usr/bin/python3
  else
    install_conda ${!conda}
    export MOECARLO_PYTHON=$PWD/.env/bin/python
  fi
  export PYTHONPATH=$PWD/python
}

# configure PRESET [CMAKE OPTIONS...]. Make leaves cores idle between targets, so a new build folder gets Ninja.
configure() {
  CMAKE_GENERATOR=${CMAKE_GENERATOR:-$(command -v ninja >/dev/null && echo Ninja)} \
    cmake --no-warn-unused-cli --preset "$@" >/dev/null
}

# build PRESET "TARGET..." [CMAKE OPTIONS...]
build() {
  local preset=$1 target=$2
  shift 2
  say "Building $target; the first time takes a few minutes"
  configure "$preset" -DPython_EXECUTABLE="$(command -v "$MOECARLO_PYTHON")" "$@"
  cmake --build --preset "$preset" --target $target --parallel "$jobs" | { grep -v '^\[\|^ninja: no work' || true; } >&2
}
