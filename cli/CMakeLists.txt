file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(moecarlo_cli ${sources})
target_link_libraries(moecarlo_cli PRIVATE moecarlo_sweep CLI11::CLI11)
moecarlo_unify(moecarlo_cli)
moecarlo_optimise(moecarlo_cli -O1)
set_target_properties(moecarlo_cli PROPERTIES OUTPUT_NAME moecarlo RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# The man page and the completions come from the tables of commands and keys.
add_executable(moecarlo_manual_writer manual/main.cpp command_table.cpp)
target_link_libraries(moecarlo_manual_writer PRIVATE moecarlo_sweep)
moecarlo_unify(moecarlo_manual_writer)
moecarlo_optimise(moecarlo_manual_writer -O0)
add_custom_command(TARGET moecarlo_manual_writer POST_BUILD VERBATIM COMMAND moecarlo_manual_writer ${CMAKE_CURRENT_BINARY_DIR})
add_dependencies(moecarlo_cli moecarlo_manual_writer)

function(moecarlo_install_manual share)
  install(FILES ${PROJECT_BINARY_DIR}/cli/moecarlo.1 DESTINATION ${share}/man/man1)
  install(FILES ${PROJECT_BINARY_DIR}/cli/moecarlo.bash DESTINATION ${share}/bash-completion/completions RENAME moecarlo)
  # Debian's zsh looks in the first for packages, and every zsh looks in the second under /usr/local.
  foreach(folder vendor-completions site-functions)
    install(FILES ${PROJECT_BINARY_DIR}/cli/_moecarlo DESTINATION ${share}/zsh/${folder})
  endforeach()
endfunction()
