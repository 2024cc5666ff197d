pkg_check_modules(SECCOMP REQUIRED IMPORTED_TARGET libseccomp)
cubind_library(cubind_sandbox cubind_worker PkgConfig::SECCOMP)
