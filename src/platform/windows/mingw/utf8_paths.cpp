// MinGW's GCC 12 writes a std::filesystem::path as UTF-8, but reads one as Latin-1. The linker
// sends that conversion here instead: see cmake/Systems.cmake.
#include <codecvt>
#include <cwchar>

namespace batchfit {

std::codecvt_base::result decode_as_utf8(const void* facet, std::mbstate_t& state, const char* from,
                                         const char* from_end, const char*& from_next, wchar_t* to,
                                         wchar_t* to_end,
                                         wchar_t*& to_next) __asm__("__wrap_" BATCHFIT_DECODER);

std::codecvt_base::result decode_as_utf8(const void* /*facet*/, std::mbstate_t& state,
                                         const char* from, const char* from_end,
                                         const char*& from_next, wchar_t* to, wchar_t* to_end,
                                         wchar_t*& to_next) {
  return std::codecvt_utf8_utf16<wchar_t>().in(state, from, from_end, from_next, to, to_end,
                                               to_next);
}

}  // namespace batchfit
