#pragma once

#include <string>

// For a test that this machine cannot run: `return skip("why");`
void skip(const std::string& reason);
