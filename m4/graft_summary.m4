# GRAFT_SUMMARY(PART, STATE) adds a line to the summary that configure ends with. STATE is "yes",
# or "no" with the reason; it may use shell variables.
AC_DEFUN([GRAFT_SUMMARY], [graft_summary="$graft_summary
$(printf '  %-22s %s' "$1" "$2")"])

AC_DEFUN([GRAFT_PRINT_SUMMARY], [printf '\n%s\n%s\n\n' "$PACKAGE_STRING will build:" "$graft_summary"])
