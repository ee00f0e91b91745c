#include "core/support/encoding.h"

#include <iconv.h>

#include "core/support/refusal.h"

namespace shardwright {
namespace {

// U+10FE80 to U+10FEFF are these two bytes, then 0xBA or 0xBB, and then the stray byte's low six bits.
constexpr std::string_view kEscapeStart = "\xF4\x8F";

}  // namespace

std::string as_utf8(std::string bytes) {
  if (!bytes.starts_with("\xFF\xFE") && !bytes.starts_with("\xFE\xFF")) return bytes;
  std::string text(2 * bytes.size(), '\0');
  char *from = bytes.data(), *to = text.data();
  std::size_t unread = bytes.size(), room = text.size();
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  iconv(converter, &from, &unread, &to, &room);
  iconv_close(converter);
  if (unread > 0) refuse("it starts as UTF-16, but byte {} is not", bytes.size() - unread);
  text.resize(text.size() - room);
  return text;
}

std::string with_stray_bytes_escaped(std::string bytes) {
  std::string text, wide(2 * bytes.size(), '\0');
  char *from = bytes.data(), *to = wide.data();
  std::size_t unread = bytes.size(), room = wide.size();
  iconv_t converter = iconv_open("UTF-16LE", "UTF-8");  // It stops at the first stray byte.
  while (unread > 0) {
    char* const start = from;
    iconv(converter, &from, &unread, &to, &room);
    text.append(start, from);
    if (unread == 0) break;
    const auto stray = static_cast<unsigned char>(*from++);
    --unread;
    text.append(kEscapeStart).append({static_cast<char>(0xB8 | stray >> 6), static_cast<char>(0x80 | (stray & 0x3F))});
  }
  iconv_close(converter);
  return text;
}

std::string with_stray_bytes_restored(std::string text) {
  for (std::size_t at = 0; (at = text.find(kEscapeStart, at)) != std::string::npos; ++at) {
    if (at + 4 <= text.size() && (text[at + 2] == '\xBA' || text[at + 2] == '\xBB'))
      text.replace(at, 4, 1, static_cast<char>((text[at + 2] & 3) << 6 | (text[at + 3] & 0x3F)));
  }
  return text;
}

bool may_escape_stray_bytes(std::string_view json) {
  return json.find(kEscapeStart) != std::string_view::npos || json.find("\\u") != std::string_view::npos;
}

}  // namespace shardwright
