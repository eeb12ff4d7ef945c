# Ifremer's Quadrige, and its file of monitoring places.
name: Quadrige
recognised_by: ["Lieu de surveillance : Identifiant", "Résultat : Valeur de la mesure", Id Lieu]
columns:
  station: ["Lieu de surveillance : Identifiant", Id Lieu]
  date: ["Passage : Date"]
  time: ["Passage : Heure"]
  parameter: ["Résultat : Libellé paramètre", "Résultat : Code paramètre"]
  value: ["Résultat : Valeur de la mesure"]
  unit: ["Résultat : Symbole unité de mesure*"]
  depth: ["Prélèvement : Immersion", "Prélèvement : Immersion Max", "Prélèvement : Immersion Min"]
  depth_unit: ["Prélèvement : Symbole de l'unité d'immersion"]
  layer: ["Prélèvement : Niveau"]
dayfirst: true
flags:
  - columns: ["Résultat : Niveau de qualité"]
    good: [Non qualifié]
    bad: [Faux]
ignore: ["*Commentaire*", "Résultat : Libellé unité*", "Résultat : Valeur qualitative"]
