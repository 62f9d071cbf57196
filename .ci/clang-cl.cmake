# A toolchain of clang-cl and lld-link, as Visual Studio has them, with Wine's headers and import
# libraries in place of Microsoft's. $WINE_SDK is the unpacked package libwine-dev.
set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_C_COMPILER clang-cl-14)
set(CMAKE_C_COMPILER_TARGET x86_64-pc-windows-msvc)
set(CMAKE_LINKER lld-link)
set(CMAKE_AR llvm-lib)
set(CMAKE_CROSSCOMPILING_EMULATOR wine)

set(headers "$ENV{WINE_SDK}/usr/include/wine/wine")
set(libraries "$ENV{WINE_SDK}/usr/lib/x86_64-linux-gnu/wine/x86_64-windows")
set(CMAKE_C_FLAGS_INIT "/GS- -D_UCRT -imsvc \"${headers}/msvcrt\" -imsvc \"${headers}/windows\"")
set(CMAKE_C_STANDARD_LIBRARIES "libucrtbase.a libkernel32.a libntdll.a libwinecrt0.a" CACHE STRING "")
foreach(kind EXE SHARED MODULE)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT "/nodefaultlib /manifest:no /libpath:\"${libraries}\"")
endforeach()
string(APPEND CMAKE_EXE_LINKER_FLAGS_INIT " /entry:mainCRTStartup")
string(APPEND CMAKE_SHARED_LINKER_FLAGS_INIT " /noentry")
string(APPEND CMAKE_MODULE_LINKER_FLAGS_INIT " /noentry")
