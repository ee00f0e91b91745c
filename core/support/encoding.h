#pragma once

#include <string>
#include <string_view>

namespace shardwright {

// Notepad's "Unicode" and PowerShell's `>` write UTF-16 with a byte order mark. Other bytes stay as they are.
std::string as_utf8(std::string bytes);

// JSON holds only Unicode, and a name in a model or a path may have any bytes. So each byte that is no part of a UTF-8
// character is written as the private-use character U+10FE00 plus its value, and read back as itself.
std::string with_stray_bytes_escaped(std::string bytes);
std::string with_stray_bytes_restored(std::string text);
// False only if nothing in this JSON text is to be restored.
bool may_escape_stray_bytes(std::string_view json);

}  // namespace shardwright
