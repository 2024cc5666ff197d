pkg_check_modules(SECCOMP REQUIRED IMPORTED_TARGET libseccomp)
cubind_library(server_worker PkgConfig::SECCOMP)
