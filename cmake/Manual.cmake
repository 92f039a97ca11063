# The command's shell completions and its man page.
set(completions src/cli/completions)
batchfit_embed(src/cli/completion_scripts.hpp.in
  ${completions}/bash.sh ${completions}/zsh.zsh ${completions}/fish.fish ${completions}/powershell.ps1)
target_include_directories(batchfit_cli PRIVATE "${PROJECT_BINARY_DIR}/generated")

# The command prints the page, so it has to run here.
cmake_dependent_option(BATCHFIT_BUILD_MAN_PAGE "Build the man page" ON
  "NOT CMAKE_CROSSCOMPILING;NOT WIN32" OFF)
if(BATCHFIT_BUILD_MAN_PAGE)
  add_custom_command(TARGET batchfit_cli POST_BUILD
    COMMAND batchfit_cli man > batchfit.1 BYPRODUCTS batchfit.1 VERBATIM)
endif()

# Installs them under `share`, where man and the shells look.
function(batchfit_install_manual share man)
  set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME command)
  if(BATCHFIT_BUILD_MAN_PAGE)
    install(FILES "${PROJECT_BINARY_DIR}/batchfit.1" DESTINATION "${man}/man1")
  endif()
  if(NOT WIN32)
    install(FILES ${completions}/bash.sh DESTINATION "${share}/bash-completion/completions" RENAME batchfit)
    install(FILES ${completions}/zsh.zsh DESTINATION "${share}/zsh/site-functions" RENAME _batchfit)
    install(FILES ${completions}/fish.fish DESTINATION "${share}/fish/vendor_completions.d" RENAME batchfit.fish)
  endif()
endfunction()
