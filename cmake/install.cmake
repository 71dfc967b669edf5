# The headers, the command, a CMake package and a pkg-config file; and CPack's packages of them.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_folder "${CMAKE_INSTALL_DATADIR}/cmake/tenon")
set(package_scripts cmake/add_model.cmake cmake/compiled.cmake cmake/dependencies.cmake cmake/jit.cmake cmake/onnx.cmake)

install(DIRECTORY include/tenon DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(TARGETS tenon EXPORT tenon INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(EXPORT tenon NAMESPACE tenon:: FILE tenon-targets.cmake DESTINATION "${package_folder}")
# For projects that export their own targets from the build tree.
export(EXPORT tenon NAMESPACE tenon:: FILE tenon-targets.cmake)
foreach(library tenon-compiled tenon-compiled-jit)
  if(TARGET ${library})
    install(TARGETS ${library} OPTIONAL)
  endif()
endforeach()
if(TARGET tenon-cli)
  install(TARGETS tenon-cli OPTIONAL)
endif()

# Beside the package's own files, so that the build folder is a package too.
file(COPY ${package_scripts} DESTINATION "${PROJECT_BINARY_DIR}")
configure_package_config_file(cmake/tenon-config.cmake.in tenon-config.cmake
  INSTALL_DESTINATION "${package_folder}" PATH_VARS CMAKE_INSTALL_BINDIR CMAKE_INSTALL_LIBDIR)
write_basic_package_version_file(tenon-config-version.cmake
  COMPATIBILITY SameMinorVersion ARCH_INDEPENDENT)
install(FILES ${package_scripts}
              "${PROJECT_BINARY_DIR}/tenon-config.cmake"
              "${PROJECT_BINARY_DIR}/tenon-config-version.cmake"
        DESTINATION "${package_folder}")

# Relative to the file itself, so that the installation can be moved.
file(RELATIVE_PATH headers_from_pkgconfig "${CMAKE_INSTALL_FULL_DATADIR}/pkgconfig"
     "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
configure_file(cmake/tenon.pc.in tenon.pc @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/tenon.pc" DESTINATION "${CMAKE_INSTALL_DATADIR}/pkgconfig")
if(TENON_BUILD_LIBRARY)
  file(RELATIVE_PATH library_from_pkgconfig "${CMAKE_INSTALL_FULL_DATADIR}/pkgconfig"
       "${CMAKE_INSTALL_FULL_LIBDIR}")
  configure_file(cmake/tenon-compiled.pc.in tenon-compiled.pc @ONLY)
  install(FILES "${PROJECT_BINARY_DIR}/tenon-compiled.pc"
          DESTINATION "${CMAKE_INSTALL_DATADIR}/pkgconfig")
endif()

if(NOT PROJECT_IS_TOP_LEVEL)
  return()
endif()

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PACKAGE_CONTACT "The Tenon maintainers")
set(CPACK_PACKAGE_VENDOR "The Tenon maintainers")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_PACKAGE_DEPENDS
    "libboost-dev | libboost1.81-dev, libxsimd-dev, libprotozero-dev, libstdc++6 (>= 12), libzip4 | libzip4t64 | libzip5")
if(TARGET tenon::jit AND TARGET tenon-cli)
  get_target_property(llvm_version tenon::jit TENON_LLVM_MAJOR)
  string(APPEND CPACK_DEBIAN_PACKAGE_DEPENDS ", libllvm${llvm_version}")
endif()
include(CPack)
