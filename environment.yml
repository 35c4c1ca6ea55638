# What the demo needs, from conda-forge. scripts/lib/setup.sh adds the packages for tests and benchmarks.
name: moecarlo
channels:
  - conda-forge
  - nodefaults
dependencies:
  - c-compiler
  - cxx-compiler
  - cmake
  - make
  - ninja
  - pkg-config
  - libboost-devel
  - tbb-devel
  - eigen
  - hdf5
  - libhwy
  - cli11
  - fmt
  - tomlplusplus
  - nlohmann_json
  - yaml-cpp
  - libzip
  - zlib
  - xxhash
  - python
  - h5netcdf
  - h5py
  - matplotlib-base
  - pandas
  - plotly
  - xarray
