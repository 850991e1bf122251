// Light or dark: as the system says, until the reader chooses.

const NAME = "turnkeep.theme";

export function applyTheme() {
  document.documentElement.style.colorScheme = localStorage.getItem(NAME) ?? "";
}

export function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const wanted = (localStorage.getItem(NAME) ?? system) === "dark" ? "light" : "dark";
  if (wanted === system) localStorage.removeItem(NAME);
  else localStorage.setItem(NAME, wanted);
  applyTheme();
}
