// Writes the states of a large job that is stuck.
//   usage: large_job TRACE RANKS STEPS none|late|count|stall
#include <map>
#include <string>

#include "tests/support/fleet.h"

int main(int argc, char** argv) {
  if (argc != 5) return 2;
  const std::map<std::string, Fleet::Fault> faults{
      {"none", Fleet::none}, {"late", Fleet::late}, {"count", Fleet::different_count}, {"stall", Fleet::stall}};
  Fleet{std::stoll(argv[2]), std::stoll(argv[3]), faults.at(argv[4])}.write(argv[1]);
}
