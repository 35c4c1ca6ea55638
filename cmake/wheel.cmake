# What a wheel holds besides the Python sources.
install(TARGETS moecarlo_extension DESTINATION moecarlo)
install(TARGETS moecarlo_cli DESTINATION _moecarlo_program)
moecarlo_install_manual(${SKBUILD_DATA_DIR}/share)
install(DIRECTORY configs DESTINATION ${SKBUILD_DATA_DIR}/share/moecarlo)
