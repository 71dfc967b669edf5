# Joins OBJECTS into OUTPUT, and makes their inline functions and templates private to it.
#
# A linker keeps one copy of each such function, whatever it was compiled for. Sealed, the library's
# AVX-512 copies cannot stand in for a program's, nor a program's -ffast-math copies for the
# library's. Run with `cmake -P`; LINKER, NM and OBJCOPY name the tools.

# What must stay shared: the ways into each level, the types of exceptions, and the count of memory.
set(shared "7AtLevel|^_ZT[IS]|memory_in_use|chosen_memory_limit")

execute_process(COMMAND "${LINKER}" -r -o "${OUTPUT}.joined" ${OBJECTS} COMMAND_ERROR_IS_FATAL ANY)
execute_process(COMMAND "${NM}" --portability --defined-only "${OUTPUT}.joined"
                OUTPUT_FILE "${OUTPUT}.symbols" COMMAND_ERROR_IS_FATAL ANY)
file(STRINGS "${OUTPUT}.symbols" weak REGEX "^[^ ]+ [WV] ")
list(TRANSFORM weak REPLACE " .*" "")
list(FILTER weak EXCLUDE REGEX "${shared}")
list(JOIN weak "\n" weak)
file(WRITE "${OUTPUT}.symbols" "${weak}\n")
execute_process(COMMAND "${OBJCOPY}" "--localize-symbols=${OUTPUT}.symbols" --remove-section=.group
                        "${OUTPUT}.joined" "${OUTPUT}" COMMAND_ERROR_IS_FATAL ANY)
file(REMOVE "${OUTPUT}.joined" "${OUTPUT}.symbols")
