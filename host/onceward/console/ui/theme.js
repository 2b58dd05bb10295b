// Light or dark. It follows the system until someone chooses.

const KEY = "onceward.theme";

export function restoreTheme() {
  document.documentElement.style.colorScheme = localStorage.getItem(KEY) ?? "";
}

export function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  if ((localStorage.getItem(KEY) ?? system) === system) localStorage.setItem(KEY, system === "dark" ? "light" : "dark");
  else localStorage.removeItem(KEY);
  restoreTheme();
}
